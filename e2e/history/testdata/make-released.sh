#!/bin/sh
# Writes released.tar.gz: a data directory as the binary in $1 leaves it, with finished, waiting and queued jobs.
# Its signing key is for this test alone. Run it as root; the host name is changed only for this script.
set -eu
[ "$(hostname)" = laptop ] || exec unshare --uts sh -c 'hostname laptop; exec "$@"' - "$0" "$@"
triplane=$(realpath "$1") out=$(realpath "$(dirname "$0")")/released.tar.gz
cd "$(mktemp -d)"
export TRIPLANE_DATA_DIR="$PWD/data"
trap stop EXIT
mkdir source
echo first >source/notes.txt
chmod 644 source/notes.txt
touch -d @1767225600 source/notes.txt

serve() {
	"$triplane" "$@" 2>log &
	servers="$! ${servers:-}"
	until grep -qs '"ready"' log; do sleep 0.1; done
	rm log
}
stop() {
	for server in ${servers:-}; do kill "$server" && wait "$server"; done
	servers=
}
job() {
	printf 'name: %s\nidempotency_key: %s\nsource: {dir: source}\nsteps: [{name: edit, run: "echo %s | tee -a notes.txt"}%s]\n' \
		"$2" "$2" "$2" "${3:-}" >job.yaml
	"$triplane" "$1" job.yaml || true
}
show=', {name: show, run: cat notes.txt}'

serve up
job run succeeded "$show"
job run failed ', {name: fail, run: exit 1}'
job submit signal ", {name: pause, wait_for: go}$show"
job run approval ", {name: pause, approval: look}$show"
until [ "$("$triplane" list --state waiting | wc -l)" = 3 ]; do sleep 0.1; done
stop
for service in nats scheduler intake; do serve serve $service; done
job submit queued "$show"
"$triplane" list
stop

tar --owner 0 --group 0 --numeric-owner --sort name --exclude ./run -C data -c . | gzip -9n >"$out"
rm -r "$PWD"
