package admit

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestTheDefaultImageIsNoPartOfAJobsFingerprint(t *testing.T) {
	c := &config.Config{Images: config.Images{Default: "node:24"}}
	before, err := admitUnder(t, &config.Config{}, runsTrue)
	require.NoError(t, err)
	after, err := admitUnder(t, c, runsTrue)
	require.NoError(t, err)
	assert.Equal(t, "node:24", after.Job.Contract.Execution.Image)
	assert.Equal(t, before.Fingerprint, after.Fingerprint)
	retried, err := Job(events.DefaultTenant, ceiling.Original(after), c, nil)
	require.NoError(t, err)
	assert.Equal(t, before.Fingerprint, retried.Fingerprint)

	for _, text := range []string{runsTrue + "image: host", "steps: [{sleep: 1s}]"} {
		s, err := admitUnder(t, c, text)
		require.NoError(t, err)
		assert.Equal(t, contract.HostImage, s.Job.Contract.Execution.Image, text)
	}
}

func TestACeilingJudgesTheFullNameOfAnImage(t *testing.T) {
	for _, c := range []struct {
		images       ceiling.Names
		usual, image string
		allowed      bool
	}{
		{nil, "", "node:24", false},
		{nil, "node", "", true},
		{nil, "node", "docker.io/library/node:latest", true},
		{nil, "node", "node:22", false},
		{nil, "node", "host", true},
		{ceiling.Names{"host"}, "node:24", "", false},
		{ceiling.Names{"host"}, "", "host:latest", false},
		{ceiling.Names{"node:24"}, "", "index.docker.io/library/node:24", true},
		{ceiling.Names{"docker.io/library/*"}, "", "node:24", true},
		{ceiling.Names{"docker.io/library/*"}, "", "host", false},
		{ceiling.Names{"*"}, "", "host", true},
	} {
		settings := &config.Config{
			Images: config.Images{Default: c.usual},
			Policy: config.Policy{Version: "1", Ceilings: map[string]ceiling.Ceiling{"all": {Tenants: []string{"*"}, Images: c.images}}},
		}
		text := runsTrue
		if c.image != "" {
			text += "image: " + c.image
		}
		if _, err := admitUnder(t, settings, text); c.allowed {
			assert.NoError(t, err, c)
		} else {
			assert.ErrorContains(t, err, "whose rule images allows", c)
		}
	}
}
