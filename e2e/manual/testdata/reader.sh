# What a page's script starts with. The test sets $scratch.
set -u -o pipefail
shopt -s inherit_errexit
trap 'failed $?' EXIT

failed() { (($1 == 0)) || echo "$doing: exited with ${got:-$1}, not $wanted" >&2; }

# begin PLACE STATUS, and finish STATUS, go around each command.
begin() {
	doing=$1 wanted=$2
	if ((wanted == 0)); then set -e; else set +e; fi
}

finish() {
	local status=$1
	wait # for servers that were started with &
	[[ ! -e $scratch/server-failed ]] || status=1
	((status == wanted)) || { got=$status && exit 1; }
}

# A reader leaves a server running, and goes on once it is ready.
triplane() {
	[[ $1 == up || $1 == serve ]] || { command triplane "$@"; return; }
	local log pid
	log=$(mktemp "$scratch/server.XXXXXX")
	pid=$(bash -c 'triplane "$@" >"$0" 2>&1 & echo $!' "$log" "$@")
	echo "$pid" >>"$scratch/servers"
	until grep -q '"message":"ready"' "$log"; do
		alive "$pid" || { cat "$log" >&2 && touch "$scratch/server-failed" && return 1; }
		sleep 0.05
	done
}

# A process that has ended has no program, even before it is reaped.
alive() { [[ -e /proc/$1/exe ]]; }

# stop_servers is Ctrl-C for each server that the page has started, the latest first.
stop_servers() {
	local pid
	for pid in $(tac "$scratch/servers"); do
		kill "$pid"
		while alive "$pid"; do sleep 0.05; done
	done
	rm "$scratch/servers"
}

newest_job() { triplane list --limit 1 | awk 'NR == 2 { print $1 }'; }

# load_config FILE has the program judge a job by it. Even a refusal by its policy shows that it was loaded.
load_config() {
	local verdict
	verdict=$(triplane validate "$scratch/probe.yaml" --json --config "$1") || [[ $verdict == *'"above_policy"'* ]] || {
		echo "$verdict" >&2
		return 2
	}
}
