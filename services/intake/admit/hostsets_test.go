package admit

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// underNetwork admits a job with one network under a ceiling with another, or under none.
func underNetwork(t *testing.T, most, own string) (*events.Submission, error) {
	t.Helper()
	c := &config.Config{}
	if most != "" {
		_, problems := strictyaml.Decode("", []byte("{version: v1, ceilings: {all: {tenants: ['*'], network: {"+most+"}}}}"), &c.Policy)
		require.Empty(t, append(problems, c.Policy.Check()...))
	}
	_, stated := resolved(t, "steps: [{run: x, network: [set:pypi]}]\nagent_compute_contract: {execution_plane: {network: {"+own+"}}}")
	return Job(events.DefaultTenant, stated, c, nil)
}

func TestAnAdmittedJobHoldsHostsAndNoSet(t *testing.T) {
	for _, most := range []string{"", "allow: [set:pypi], deny: [set:npm]", "allow: [pypi.org, '*.pythonhosted.org']"} {
		s, err := underNetwork(t, most, "allow: [set:pypi], deny: [set:crates]")
		require.NoError(t, err, most)
		stored, err := json.Marshal(s)
		require.NoError(t, err)
		assert.NotContains(t, string(stored), contract.SetPrefix)
		assert.Equal(t, "files.pythonhosted.org", s.Job.Contract.Execution.Network.Allow[1].Host)
		assert.Equal(t, []contract.NetworkRule{{Host: "index.crates.io"}, {Host: "static.crates.io"}}, ceiling.Original(s).Contract.Execution.Network.Deny)

		hosts, err := Fingerprint(ceiling.Original(s), &config.Config{})
		require.NoError(t, err)
		assert.NotEqual(t, hosts, s.Fingerprint, "a fingerprint of the hosts would change with the release")
	}
}

func TestTheCeilingJudgesTheHostsOfASet(t *testing.T) {
	for _, c := range []struct{ most, own, want string }{
		{"allow: [a.test, pypi.org]", "allow: [a.test, set:pypi]", `allow[1]: {"host":"files.pythonhosted.org","ports":[443],"methods":["GET","HEAD"]} of set:pypi is above`},
		{"allow: [set:pypi]", "allow: [set:pypi, pypi.org]", "allow[1]: pypi.org is above"},
		{"allow_all: true, deny: [set:pypi]", "allow: [set:pypi]", "whose rule network.deny"},
	} {
		_, err := underNetwork(t, c.most, c.own)
		assert.ErrorContains(t, err, c.want)
	}
}
