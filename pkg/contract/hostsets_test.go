package contract_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
)

func withNetwork(network, step string) string {
	return "agent_compute_contract: {execution_plane: {network: {" + network + "}}}\nsteps:\n- {run: x, network: " + step + "}"
}

func TestEveryHostSetIsCanonicalAndCannotPublish(t *testing.T) {
	sets := contract.HostSets()
	assert.True(t, slices.IsSortedFunc(sets, func(a, b contract.HostSet) int { return strings.Compare(a.Name, b.Name) }))
	for _, set := range sets {
		checked, err := contract.CheckRules("allow", set.Allow)
		require.NoError(t, err)
		assert.Equal(t, set.Allow, checked)
		for _, r := range set.Allow {
			assert.NotContains(t, r.Host, "*")
			if !slices.Equal(r.Methods, []string{"GET", "HEAD"}) {
				assert.Equal(t, []string{"POST"}, r.Methods, r)
				assert.NotEmpty(t, r.Paths, r)
			}
		}
	}
}

func TestThePageListsEveryHostSet(t *testing.T) {
	var table strings.Builder
	for _, set := range contract.HostSets() {
		var hosts []string
		for _, r := range set.Allow {
			hosts = append(hosts, "`"+r.Host+"`")
		}
		fmt.Fprintf(&table, "| `set:%s` | %s | %s |\n", set.Name, set.About, strings.Join(slices.Compact(hosts), ", "))
	}
	assert.Contains(t, page(t, "network.md"), "|---|\n"+table.String()+"\n")
}

func TestAHostSetStandsForItsRules(t *testing.T) {
	written := parse(t, withNetwork("allow: [a.test, set:pypi, set:pypi, 'set:8443'], deny: [set:go]", "[set:pypi]")).Job
	job, err := contract.Resolve(written, nil)
	require.NoError(t, err)
	const pypi = `{"host":"pypi.org","ports":[443],"methods":["GET","HEAD"]},{"host":"files.pythonhosted.org","ports":[443],"methods":["GET","HEAD"]}`
	asJSON := func(rules []contract.NetworkRule) string {
		text, err := json.Marshal(rules)
		require.NoError(t, err)
		return string(text)
	}
	expanded := job.ExpandSets()
	network := expanded.Contract.Execution.Network
	assert.JSONEq(t, `["a.test",`+pypi+`,"set:8443"]`, asJSON(network.Allow))
	assert.JSONEq(t, `["proxy.golang.org","sum.golang.org",{"host":"storage.googleapis.com","paths":["/proxy-golang-org-prod/**"]}]`, asJSON(network.Deny))
	assert.JSONEq(t, `[`+pypi+`]`, asJSON(expanded.Steps[0].Network.Allow))
	assert.JSONEq(t, `["set:pypi"]`, asJSON(job.Steps[0].Network.Allow), "the job itself still names the set")
}

func TestAStepNarrowsAHostSet(t *testing.T) {
	for _, text := range []string{
		withNetwork("allow: [set:npm, set:go]", "[set:go]"),
		withNetwork("allow: [set:npm]", "[registry.npmjs.org]"),
		withNetwork("allow: [registry.npmjs.org]", "[set:npm]"),
		withNetwork("initial: allow_all", "[set:npm]"),
	} {
		parse(t, text)
	}
}

func TestAHostSetIsRefusedWithItsCause(t *testing.T) {
	for text, want := range map[string]string{
		withNetwork("allow: [set:pipy]", "[]"):                          `allow[0]: there is no host set named "pipy"; did you mean "pypi"?`,
		withNetwork("deny: [set:cargo]", "[]"):                          `deny[0]: there is no host set named "cargo"; did you mean "crates"?`,
		withNetwork("allow: [{host: set:nmp}]", "[]"):                   `did you mean "npm"?`,
		withNetwork("allow: [{host: set:npm, methods: [PUT]}]", "[]"):   "a host set has its own ports, methods and paths",
		withNetwork("allow: [set:go]", "[set:npm]"):                     ":3: steps[0].network[0]: the contract does not allow set:npm",
		withNetwork("initial: allow_all, deny: [set:npm]", "[set:npm]"): "the contract does not allow set:npm",
	} {
		_, err := contract.Parse("job.yaml", []byte(text))
		require.ErrorContains(t, err, want, text)
	}
	_, err := contract.ParseNetworkRule("set:npm")
	assert.ErrorContains(t, err, "one host is needed here")
}
