#!/bin/sh
# Fetches the release of the coding agent that examples/agent pins, for the tests to serve from a
# registry on loopback. It does nothing if the cache has it.
set -eu
version=$(sed -n 's|.*@openai/codex@\([0-9.]*\).*|\1|p' "$(dirname "$0")/../../examples/agent/job.yaml")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/triplane-test/npm
mkdir -p "$cache"
work=$(mktemp -d "$cache/fetch.XXXXXX")
trap 'rm -rf "$work"' EXIT
for release in "$version" "$version-linux-$(node -p process.arch)"; do
	if [ ! -f "$cache/openai-codex-$release.tgz" ]; then
		npm pack --loglevel=error --pack-destination "$work" "@openai/codex@$release"
		mv "$work"/*.tgz "$cache"
	fi
done
