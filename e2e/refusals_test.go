package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestValidateNamesFileLineFieldAndFix(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	for job, says := range map[string]string{
		"steps:\n  - run: make\n    timout: 1m": `job.yaml:3: steps\[0\].timout: .*"timeout"`,
		"steps:\n  - run: make\n    timeout: 5": `job.yaml:3: steps\[0\].timeout: .*\d+[sm]`,
		"steps: [{run: make}]\ninput: {ticket: x}\nagent_compute_contract: {input: {ticket: {type: integer}}}": `job.yaml:2: input.ticket: `,
		"steps: [{run: make}]\nagent_compute_contract:\n  evidence_plane: {promote_if: [diff_within_scope]}":   `job.yaml:3: .*promote_if.*scope`,
	} {
		w.Write("job.yaml", job)
		assert.Regexp(t, says, w.Run("validate", "job.yaml").Exits(2).Stderr)
	}

	w.Write("job.yaml", "steps:\n  - rn: make")
	refusal := harness.JSON[struct{ Error events.Error }](w.Run("validate", "job.yaml", "--json").Exits(2)).Error
	require.NotEmpty(t, refusal.Problems)
	assert.Equal(t, 2, refusal.Problems[0].Line)
	assert.NoDirExists(t, w.Data+"/run", "validate needs no server")
}

func TestValidateAcceptsAWholeContract(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("contract.yaml", `
agent_compute_contract:
  job_type: billing_fix
  business_surface: invoicing
  owner: payments
  input: {repository: acme/billing, base_commit: required, ticket_id: required, data_class: source_code}
  control_plane:
    entry: authenticated_function
    durable_state: workflow
    idempotency_key: repository_plus_commit_plus_ticket
    pause_before: [scope_expansion, pull_request_creation, production_action]
    max_attempts: 2
  execution_plane:
    runtime: sandbox
    image_digest: pinned
    region: near_ledger
    persistent: false
    session_timeout_seconds: 600
    filesystem: {read: [/workspace], write: [/workspace, /tmp]}
    network: {initial: deny_all, allow: [mirror.example.test], broad_cidr_access: false, credential_mode: host_brokered}
    authority: {repository: read, deployment: none}
  evidence_plane:
    destination: immutable_job_artifacts
    retain_days: 400
    required: [input_manifest_hash, image_and_policy_version, redacted_tool_trace, git_diff, tests_with_exit_status,
               denied_network_attempts, unresolved_risks]
    promote_if: [diff_within_scope, required_tests_pass, reviewer_approves]
  cleanup: {stop_sandbox: always, delete_ephemeral_workspace: true, revoke_job_grants: always}
`)
	result := w.Run("validate", "contract.yaml")
	assert.Contains(t, result.OK(), "valid contract")
	assert.Empty(t, result.Stderr)
}
