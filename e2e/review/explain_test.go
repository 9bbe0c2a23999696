package review

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
)

type explanation struct {
	Parts     []struct{ Name, Plane string }
	Checklist []struct {
		Question, Answer string
		Warnings         []string
	}
}

func explain(t *testing.T, w *harness.World, file string) explanation {
	t.Helper()
	e := harness.JSON[explanation](w.Run("explain", w.Write("explained.yaml", file), "--json").Exits(0))
	require.Len(t, e.Checklist, 10)
	return e
}

const explainedConfig = `
credentials:
  model: {from_env: MODEL, authority: {model: write}, host: model.test}
  erp: {from_env: ERP}
actions:
  blind: {http: {url: "https://erp.test/blind", credential: erp}}
  careful: {http: {url: "https://erp.test/careful", reconcile: "https://erp.test/careful/{key}"}}
`

func TestExplainWarnsOfEachWeakAnswer(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure(explainedConfig)
	weak := explain(t, w, `
agent_compute_contract:
  control_plane: {max_attempts: 1, actions: [blind]}
  execution_plane: {network: {initial: allow_all}, authority: {model: write}}
  cleanup: {delete_ephemeral_workspace: false}
setup: [{name: deps, run: make}]
steps: [{name: agent, run: ./agent}, {name: look, approval: why}, {name: ready, wait_for: go}, {name: nap, sleep: 1m}, {name: post, action: blind}]
checks: [{name: unit, run: make test}]
promote: {action: careful}
`)
	var planes []string
	for _, part := range weak.Parts {
		planes = append(planes, part.Name+": "+part.Plane)
	}
	assert.Equal(t, []string{
		"admission: control", "setup deps: execution", "step agent: execution", "step look: control", "step ready: control", "step nap: control",
		"step post: control", "diff: execution", "check unit: execution", "seal: evidence", "promote: control", "cleanup: control", "receipt: evidence",
	}, planes)
	printed := w.Run("explain", "explained.yaml").OK()
	for i, warning := range []string{
		"shares the host's kernel", "one lost executor", "ready waits for ever", "blind has no reconcile URL", "model has no rate",
		"anywhere", "not redacted", "no digest pins", "careful is called with no review", "approval_timeout",
	} {
		answer := weak.Checklist[i]
		assert.Contains(t, strings.Join(answer.Warnings, "\n"), warning, answer.Question)
		for _, text := range append(answer.Warnings, answer.Question, answer.Answer) {
			assert.Contains(t, printed, text)
		}
	}
	assert.Contains(t, weak.Checklist[4].Answer, "Added by the gateway: model. Kept in the control plane: erp.")
	assert.Empty(t, w.Running(), "it needs no server")
}

func TestExplainIsQuietAboutAStrongContract(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure(explainedConfig)
	const contract = `
agent_compute_contract:
  input: {ticket: required}
  control_plane: {idempotency_key: [ticket], approval_timeout: 7d}
  execution_plane:
    {isolation: microvm, image: "node:24", image_digest: pinned, region: eu-west, failover_regions: [eu-north], network: {allow: [registry.test]}}
  evidence_plane: {retain_days: 400, required: [git_diff], promote_if: [reviewer_approves]}
`
	for _, file := range []string{contract, contract + "input: {ticket: 1}\nsteps: [{run: ./agent}]\nchecks: [{run: make test}]\npromote: {action: careful}"} {
		e := explain(t, w, file)
		for _, answer := range e.Checklist {
			assert.Empty(t, answer.Warnings, answer.Question)
		}
		assert.Equal(t, "Only registry.test.", e.Checklist[5].Answer)
	}
	assert.Contains(t, w.Run("explain", w.Write("bad.yaml", "stepz: []")).Exits(2).Stderr, "bad.yaml:1: stepz")
}
