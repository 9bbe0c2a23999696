package policy

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestATenantHasItsOwnContractsAndTheSharedOnes(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	says := func(word string) string {
		return "agent_compute_contract: {owner: " + word + "}\nsource: {dir: ./scripts}\nsteps: [{run: cp word.json $TRIPLANE_OUTPUT}]"
	}
	for folder, word := range map[string]string{"shared": "all", "shop": "shop", "lab": "lab"} {
		w.Write(folder+"/scripts/word.json", `"`+word+`"`)
	}
	w.Write("shared/greet.yaml", says("all"))
	w.Write("shared/broken.yaml", "steps: [")
	w.Write("shop/greet.yaml", says("shop"))
	w.Write("lab/sequence.yml", says("lab"))
	w.Write("lab/wide.yaml", "agent_compute_contract: {input: {sample: required}, execution_plane: {network: {initial: allow_all}}}")
	w.Configure(`
contracts: shared
tenants: {shop: {contracts: shop}, lab: {contracts: lab}}
policy: {version: v1, ceilings: {all: {tenants: ["*"], registered_only: true}}}`)
	w.Up()

	assert.JSONEq(t, `"shop"`, string(succeeds(t, w.RunJob("contract: greet", "--tenant=shop")).Output))
	shared := succeeds(t, w.RunJob("contract: greet", "--tenant=lab"))
	assert.JSONEq(t, `"all"`, string(shared.Output))
	assert.Contains(t, refused(t, events.Invalid, try(w, "contract: sequence", "--tenant=shop")), `no contract named "sequence"`)
	refused(t, events.Invalid, try(w, "contract: ../lab/sequence", "--tenant=shop"))
	assert.Contains(t, refused(t, events.AbovePolicy, try(w, "steps: [{run: 'true'}]", "--tenant=shop")), "rule registered_only")
	assert.Contains(t, refused(t, events.AbovePolicy, try(w, "contract: wide\ninput: {sample: a}\nsteps: [{run: 'true'}]", "--tenant=lab")), "rule network.allow_all")

	listed := harness.JSON[[]events.Registered](w.Run("contracts", "--tenant=shop", "--json"))
	require.Len(t, listed, 2)
	assert.Contains(t, listed[0].Error, "broken.yaml")
	assert.Equal(t, []string{"source", "steps"}, listed[1].Carries)
	assert.Equal(t, `NAME      SCOPE   OWNER  INPUTS  CARRIES
greet     shared  all    -       source,steps
sequence  tenant  lab    -       source,steps
wide      tenant  -      sample  -
`, w.Run("contracts", "--tenant=lab").Exits(0).Stdout)

	assert.Contains(t, w.Run("validate", "lab/sequence.yml", "--tenant=lab").OK(), `within the ceiling "all" of policy version "v1"`)
	assert.Contains(t, refused(t, events.AbovePolicy, w.Run("validate", "lab/wide.yaml", "--tenant=lab", "--json")), "lab/wide.yaml:1")
	assert.Contains(t, refused(t, events.Invalid, w.Run("validate", "lab/wide.yaml", "--tenant=labs", "--json")), `did you mean "lab"?`)

	require.NoError(t, os.Remove(w.Path("shared/greet.yaml")))
	assert.Contains(t, refused(t, events.Invalid, w.Run("retry", shared.ID, "--tenant=lab", "--json")), "no longer registered")
}
