name: agent-fixes-a-test
input:
  task: ./test.sh fails. Fix price.sh so that it passes, and change no other file.
source: {dir: ../fix-test/shop}
identifiers: {harness: codex}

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

agent_compute_contract:
  job_type: agent_fix
  input: {task: required}
  execution_plane:
    network:
      initial: deny_all
      allow: [registry.npmjs.org, api.openai.com]
      credential_mode: host_brokered
    authority: {model: write}
  evidence_plane:
    required: [git_diff, tests_with_exit_status, denied_network_attempts, unresolved_risks]
    promote_if: [diff_within_scope, required_tests_pass]
    scope: {paths: [price.sh], max_lines: 20}
