agent_compute_contract:
  job_type: repository_fix
  input:
    repository: acme/shop
    base_commit: required
    issue_id: {type: integer}
    task: required
  control_plane:
    idempotency_key: repository_plus_commit_plus_issue
    pause_before: [pull_request_creation]
    approval_timeout: 7d
  execution_plane:
    network:
      initial: deny_all
      allow: [registry.npmjs.org, api.openai.com]
    authority: {model: write}
  evidence_plane:
    required: [input_manifest_hash, git_diff, tests_with_exit_status, denied_network_attempts, unresolved_risks]
    promote_if: [diff_within_scope, required_tests_pass, reviewer_approves]
    scope: {paths: [price.sh], max_lines: 20}

setup:
  - name: install
    network: [registry.npmjs.org]
    run: >-
      npm install --global --prefix /tmp/agent --cache /tmp/npm --registry https://registry.npmjs.org
      --no-audit --no-fund --no-update-notifier @openai/codex@0.169.0 && rm -r /tmp/npm

steps:
  - name: agent
    network: [api.openai.com]
    timeout: 20m
    # The job is the sandbox, so the agent's own is off.
    run: >-
      /tmp/agent/bin/codex exec --ephemeral --skip-git-repo-check --sandbox danger-full-access
      -c model_provider=brokered
      -c 'model_providers.brokered={name="brokered", base_url="https://api.openai.com/v1", env_key="MODEL_KEY"}'
      -c analytics.enabled=false -c features.plugins=false
      "$INPUT_TASK"

checks:
  - {name: unit, run: ./test.sh}

promote: {action: shop-branch}
