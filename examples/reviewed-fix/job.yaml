name: Round prices to the nearest cent
contract: repository_fix
identifiers: {harness: codex}
input:
  issue_id: 4312
  task: ./test.sh fails. Fix price.sh so that it passes, and change no other file.
