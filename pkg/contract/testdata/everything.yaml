# A job that uses every field that can stand beside the others.
name: 請求書 rounding
input: {ticket_id: 0071, base_commit: 1234567, dry-run: yes}
source: {git: "https://git.test/acme/billing.git", commit: 1234567890123456789012345678901234567890, depth: 0}
files:
  rates/2026 q1.csv: {path: ./rates 2026.csv}
  model.bin: {blob: "sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"}
  feed.json: {s3: "s3://feeds/today.json"}
image: golang:1.26
env: {CI: 1, VERSION: 1.10, EMPTY: ""}
setup:
  - {run: go mod download, network: [proxy.test], retries: 2}
steps:
  - name: agent
    run: |
      ./fix.sh "$INPUT_TICKET_ID" && echo '<done> 🎉'
    env: {MODE: careful}
    cwd: tools
    timeout: 20m
    network:
      - {host: api.model.test, methods: [post], paths: ["/v1/**"]}
      - 10.1.2.3:5432
  - {run: [printf, "%s", "", 1], network: deny_all}
  - {approval: Look at the plan, timeout: 1d12h}
  - {sleep: 0s}
  - {wait_for: rates-loaded}
  - {action: notify}
checks:
  - {name: unit, run: go test ./...}
  - {run: true, required: false}
artifacts: ["report/**"]
scope: {paths: [billing], max_files: 5}
promote: {action: billing-branch}
sandbox: {key: billing}
timeout: 7d
labels: {team: payments}
identifiers: {model: scripted, harness: fix.sh}

agent_compute_contract:
  job_type: billing_fix
  business_surface: invoicing
  owner: payments
  input:
    repository: acme/billing
    base_commit: required
    ticket_id: {type: integer, pattern: "[0-9]{4}"}
    dry-run: {type: boolean, default: false}
    currency: {enum: [EUR, JPY], default: EUR}
    note: {default: ""}
  control_plane:
    entry: authenticated_function
    durable_state: workflow
    idempotency_key: repository_plus_commit_plus_ticket
    pause_before: [scope_expansion, pull_request_creation, production_action]
    max_attempts: 2
    actions: [notify]
    approval_timeout: 2d
  execution_plane:
    runtime: sandbox
    isolation: gvisor
    requires: ["toolchain:go"]
    image_digest: pinned
    region: near_billing_database
    failover_regions: [eu-north]
    persistent: true
    session_timeout_seconds: 2400
    resources: {cpu: 1.5, memory: 1536MiB, disk: 10GB, processes: 512}
    limits: {log_size: 8MiB, artifact_size: 100MB, diff_size: 1MiB}
    commands: [sh, go, printf]
    filesystem: {read: [/workspace, /usr/share], write: [/workspace, /tmp, /var/cache/]}
    network:
      initial: restricted
      allow:
        - Proxy.Test.
        - "*.model.test"
        - 10.1.0.0/16:5432
        - "[2001:db8::1]:8443"
        - {host: pinned.test, ports: [443, 8443], tls: passthrough}
      deny: [admin.model.test]
      broad_cidr_access: true
      credential_mode: host_brokered
    authority: {repository: read, model: write, deployment: none}
  evidence_plane:
    destination: audit-store
    retain_days: 400
    required: [input_manifest_hash, image_and_policy_version, redacted_tool_trace, git_diff,
      tests_with_exit_status, denied_network_attempts, unresolved_risks]
    promote_if: [diff_within_scope, required_tests_pass, reviewer_approves]
    scope: {paths: ["**/*.go"], exclude: ["**/*_test.go"], max_files: 20, max_lines: 400}
  cleanup: {stop_sandbox: always, delete_ephemeral_workspace: false, revoke_job_grants: always}
