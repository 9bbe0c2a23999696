name: fix-rounding
source: {dir: .}
steps:
  - {name: work, open: true}
checks:
  - {name: unit, run: ./test.sh}

agent_compute_contract:
  evidence_plane:
    required: [redacted_tool_trace, git_diff, tests_with_exit_status]
    promote_if: [diff_within_scope, required_tests_pass, reviewer_approves]
    scope: {paths: [price.sh], max_lines: 10}
