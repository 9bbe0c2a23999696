name: price-orders
files:
  formulas.awk: {path: ./formulas.awk}
  evaluate.awk: {path: ./evaluate.awk}
  orders.csv: {path: ./orders.csv}
artifacts: [totals.csv]

steps:
  - name: evaluate
    run: cd "$TRIPLANE_FILES" && awk -f formulas.awk -f evaluate.awk orders.csv >/workspace/totals.csv
    timeout: 30s
checks:
  - name: every-order-is-priced
    run: |
      test "$(cut -d, -f1 totals.csv)" = "$(cut -d, -f1 "$TRIPLANE_FILES/orders.csv")" &&
        awk -F, 'NR > 1 && $2 !~ /^[0-9]+$/ { print "order " $1 " costs " $2; exit 1 }' totals.csv

agent_compute_contract:
  job_type: customer_formulas
  execution_plane:
    session_timeout_seconds: 120
    network: {initial: deny_all, credential_mode: none}
    limits: {log_size: 1MiB, artifact_size: 10MiB}
  evidence_plane:
    required: [input_manifest_hash, tests_with_exit_status, denied_network_attempts]
    promote_if: [required_tests_pass]
