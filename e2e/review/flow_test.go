package review

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

const repositoryFix = `
agent_compute_contract:
  job_type: repository_fix
  input: {repository: acme/shop, base_commit: required, issue_id: required}
  control_plane:
    idempotency_key: repository_plus_commit_plus_issue
    pause_before: [scope_expansion, pull_request_creation, production_action]
  execution_plane:
    network: {allow: [%q]}
  evidence_plane:
    required: [input_manifest_hash, image_and_policy_version, redacted_tool_trace, git_diff, tests_with_exit_status, denied_network_attempts, unresolved_risks]
    promote_if: [diff_within_scope, required_tests_pass, reviewer_approves]
    scope: {paths: [price.sh]}
steps:
  - name: agent
    run: |
      echo '{"tool":"edit"}' >>"$TRIPLANE_TRACE"
      until sh test.sh; do echo "echo $(($(sh price.sh) + 1))" >price.sh; done
      echo "fixed $INPUT_ISSUE_ID"
checks:
  - {name: unit, run: sh test.sh}
  - {name: integration, run: %s, network: [%[1]q]}
promote: {action: pull-request}
`

func TestTheWholeFlowOfAContract(t *testing.T) {
	t.Parallel()
	w, newHub := hubWorld(t)
	h, staging := newHub(), newRemote(t, w, "").as("staging.test")
	staging.outage()
	w.Write("contracts/repository_fix.yaml", fmt.Sprintf(repositoryFix, staging.host, staging.visit()))
	w.Configure(hubConfig + h.action("pull-request", ample, onShop) + `
contracts: ./contracts
gateway: {hosts: {staging.test: 127.0.0.1}}
repositories: {acme/shop: {url: ./origin/.git}}
`)
	servers := w.ServeAll()
	job := fmt.Sprintf("contract: repository_fix\ninput: {base_commit: %q, issue_id: 4312}", h.tip("main"))
	first := w.RunJob(job)
	id := first.ID
	require.Equal(t, events.ForApproval, first.WaitingFor, first.Message)
	assert.Equal(t, events.Failed, first.Checks[1].State)
	assert.Empty(t, held(w))

	for _, server := range servers {
		server.Kill()
	}
	assert.Empty(t, w.Running())
	w.ServeAll()
	assert.Equal(t, first, statusOf(w.Run("wait", id, "--json").Exits(3)))
	assert.Equal(t, id, w.Submit(job))

	refused(t, w, events.Conflict, "approve", id)
	w.Run("rerun", id, "integration").OK()
	second := statusOf(w.Run("wait", id, "--json").Exits(3))
	assert.Equal(t, second.EvidenceDigest, w.UnfinishedEvidence(id).Digest)
	assert.Equal(t, []string{"main"}, branches(w))
	w.Run("approve", id, "--digest", second.EvidenceDigest, "-m", "staging is back").OK()
	assert.Equal(t, 1, statusOf(w.Run("wait", id, "--json").Exits(0)).Steps[0].Tries, "the agent ran once")

	pulls, posts := h.state()
	require.Equal(t, []int{1, 1}, []int{len(pulls), posts})
	assert.Equal(t, "echo 42", w.Sh("origin", "git show "+pulls[0].Head.SHA+":price.sh"))
	assert.Equal(t, second.EvidenceDigest, trailer(w, pulls[0].Head.SHA, "Triplane-Evidence"))
	evidence := w.Evidence(id)
	assert.Equal(t, []string{first.EvidenceDigest}, seals(t, w, evidence))
	assert.Equal(t, []receipt.Condition{{Name: "diff_within_scope", Holds: true}, {Name: "required_tests_pass", Holds: true}, {Name: "reviewer_approves", Holds: true}},
		evidence.Receipt.Conditions)
	assert.Empty(t, w.Leaks())
	refused(t, w, events.Conflict, "retry", id)

	log := harness.JSON[[]events.Entry](w.Run("history", id, "--json").Exits(0))
	assert.Equal(t, strings.Fields(`submitted assigned step_finished collected check_finished check_finished sealed
		rerun_requested assigned check_finished sealed approved action_intended action_done cleaned succeeded`),
		strings.Fields(strings.ReplaceAll(strings.Join(types(log), " "), "released", "")))
	printed := w.Run("history", id).OK()
	assert.Equal(t, len(log), strings.Count(printed, "\n"))
	for _, line := range []string{
		`check_finished +integration, try 1: .*exit`, `sealed +` + first.EvidenceDigest + `; waits for approval`, `rerun_requested +by \S+: integration`,
		`approved +by \S+: ` + second.EvidenceDigest + ` staging is back`, `action_done +pull-request, try 1: done, .*` + pulls[0].URL,
	} {
		assert.Regexp(t, line, printed)
	}
	refused(t, w, events.NotFound, "history", strings.Repeat("0", len(id)))
}
