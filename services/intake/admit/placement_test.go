package admit

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

var threePools = &config.Config{
	Pools: map[string]config.Pool{
		"node": {Region: "eu-west", Tags: []string{"node"}},
		"gpu":  {Region: "eu-west", Tags: []string{"gpu"}},
		"far":  {Region: "us-east", Driver: "gvisor", Tags: []string{"node"}},
	},
	Dependencies: map[string]string{"mirror": "eu-west"},
}

func place(t *testing.T, plane string, executors ...fleet.Lease) (*events.Submission, error) {
	t.Helper()
	return admitUnder(t, threePools, runsTrue+"agent_compute_contract: {execution_plane: {"+plane+"}}", executors...)
}

func TestRegionsAreResolvedWithNoExecutorAlive(t *testing.T) {
	s, err := place(t, "region: near_mirror, failover_regions: [eu-west, us-east], requires: [node]")
	require.NoError(t, err)
	assert.Equal(t, "eu-west", s.Region)
	assert.Equal(t, []string{"us-east"}, s.Failover)
}

func TestWhatNoPoolHasIsRefused(t *testing.T) {
	for plane, want := range map[string]string{
		"region: eu-wset":    `region: no pool is in the region "eu-wset".*did you mean "eu-west"`,
		"region: local":      `region: no pool is in the region "local"`,
		"region: near_miror": `region: the operator lists no dependency named "miror".*did you mean "mirror"`,
		"region: eu-west, failover_regions: [us-east, mars]": `failover_regions\[1\]: no pool is in the region "mars"`,
		"requires: [nod]":                  `requires: no pool in eu-west or us-east offers nod.*did you mean "node"`,
		"requires: [node, gpu]":            `requires: no one pool in eu-west or us-east offers all of gpu, node`,
		"region: us-east, requires: [gpu]": `requires: no pool in us-east offers gpu`,
		"region: eu-west, failover_regions: [us-east], requires: [gpu]": `failover_regions: no pool in us-east offers gpu`,
	} {
		_, err := place(t, plane)
		require.Error(t, err, plane)
		assert.Regexp(t, "(?s)"+want, err.Error())
	}
}

func TestAJobIsUnenforceableOnlyIfEachOfItsPoolsShowsSo(t *testing.T) {
	in := func(pool string, gaps map[string]string) fleet.Lease {
		return fleet.Lease{Pool: pool, Drivers: []fleet.Profile{{Isolation: contract.Namespace, Gaps: gaps, Capabilities: events.Capabilities{
			Features: []events.Feature{events.FeatureHostImage}, NetworkModes: []events.NetworkMode{events.NetworkNone},
		}}}}
	}
	const plane = "region: eu-west, resources: {memory: 1GiB}"
	gap := map[string]string{"memory": "no cgroup"}
	_, err := place(t, plane, in("node", gap), in("gpu", gap), in("far", nil))
	require.ErrorContains(t, err, "no cgroup")
	_, err = place(t, plane, in("node", gap))
	require.NoError(t, err, "the other pool may yet start")
	_, err = place(t, plane, in("node", gap), in("gpu", gap), in("node", nil))
	require.NoError(t, err)
}

func TestAPoolThatIsLimitedToAWeakerDriverIsNotWaitedFor(t *testing.T) {
	_, err := place(t, "region: us-east, isolation: microvm")
	require.ErrorContains(t, err, "isolation: microvm is not available: the config gives a weaker driver to each pool that could run the job (far)")
	for _, plane := range []string{"region: us-east, isolation: gvisor", "isolation: microvm"} {
		_, err = place(t, plane)
		require.NoError(t, err, plane)
	}
}
