name: Round prices to the nearest cent
contract: repository_fix
input: {issue_id: 4312}
files: {agent.sh: {path: ./agent.sh}}
steps:
  - {name: agent, run: sh "$TRIPLANE_FILES/agent.sh"}
checks:
  - {name: unit, run: ./test.sh}
scope: {paths: [price.sh], max_lines: 20}
promote: {action: storefront-branch}
