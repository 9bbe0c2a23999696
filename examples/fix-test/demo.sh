#!/bin/sh
# Runs job.yaml on a fresh copy of the shop, shows the diff, and verifies the evidence.
set -eu
triplane=${TRIPLANE:-triplane}
work=$(mktemp -d "${TMPDIR:-/tmp}/triplane-demo.XXXXXX")
cp -R "$(dirname "$0")/." "$work"
cd "$work"
unset TRIPLANE_SERVER TRIPLANE_CONFIG
export TRIPLANE_DATA_DIR="$work/data"

git -C shop init --quiet
git -C shop add .
git -C shop -c user.name=demo -c user.email=demo@example.com -c commit.gpgsign=false commit --quiet --message "Add prices"

show() { printf '\n$ triplane %s\n' "$*" >&2 && "$triplane" "$@"; }

show run job.yaml
id=$("$triplane" list | awk 'NR == 2 { print $1 }')
show diff "$id"
show evidence export "$id" evidence
"$triplane" key >key.pub
show verify evidence --key key.pub
printf '\nThe bundle and the key are in %s\n' "$work"
