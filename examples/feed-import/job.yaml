name: import-feed
input: {supplier: acme, batch: "17"}
files:
  feed.csv: {path: ./feed.csv}
  convert.awk: {path: ./convert.awk}
artifacts: [out/feed.json]

steps:
  - name: validate
    run: mkdir out && awk -f "$TRIPLANE_FILES/convert.awk" "$TRIPLANE_FILES/feed.csv" >out/feed.json
  - {name: review, approval: Import these products?}
  - {name: import, action: import-feed}
  # If the shop took another number of products than it was sent, this fails and the import is withdrawn.
  - name: confirm
    run: |
      grep -E "\"imported\": *$(grep -c '"sku"' out/feed.json) *(,|}|$)" "$TRIPLANE_RESULTS/import.json"

agent_compute_contract:
  job_type: feed_import
  input:
    supplier: {pattern: "[a-z]+"}
    batch: {type: integer}
  control_plane:
    idempotency_key: [supplier, batch]
    actions: [import-feed]
    pause_before: [production_action]
    approval_timeout: 7d
  execution_plane:
    session_timeout_seconds: 300
    network: {initial: deny_all}
