name: fix-rounding
input: {ticket: "SHOP-77"}
source: {git: ./shop}
files:
  fix.sh: {path: ./fix.sh}
steps:
  - {name: fix, run: sh "$TRIPLANE_FILES/fix.sh", timeout: 1m}
checks:
  - {name: unit, run: ./test.sh}

agent_compute_contract:
  job_type: rounding_fix
  owner: checkout_team
  input:
    ticket: {pattern: "SHOP-[0-9]+"}
  execution_plane:
    session_timeout_seconds: 300
    network: {initial: deny_all}
  evidence_plane:
    required: [input_manifest_hash, git_diff, tests_with_exit_status, unresolved_risks]
    promote_if: [diff_within_scope, required_tests_pass]
    scope: {paths: [price.sh], max_lines: 10}
