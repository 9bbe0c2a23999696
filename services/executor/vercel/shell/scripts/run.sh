# shellcheck shell=bash
# Running and ending a job's commands.
#
# A command's two streams leave as lines of base64. Decoded, its stdout is a line that says it has started, its own
# output, the call's mark, and a line that says how it ended. Its stderr ends with the mark too.

# run WORD... runs a command. The words are its folder, its PATH, the count of its variables, those, and its arguments.
# The call sets mark, processes (their limit), writable (the disks that can fill), alone (to kill all before and
# after), input (to pass stdin on) and window (a terminal's size).
run() {
	local source=/dev/null relay
	printf '%s\0' "$@" >"$call.words"
	if [[ $input ]]; then
		# The command is the pipe's only reader, so a writer learns when it has closed its input.
		exec 6<&0
		exec 7< <(echo && exec cat <&6)
		relay=$! source=/proc/$!/fd/1
		read -r -u 7 && chmod 666 "$source"
		exec 6<&- 7<&-
	fi
	exec </dev/null
	{ attend 2>&1 >&3 3>&- | encode >&2 3>&-; } 3>&1 | encode
}

# encode passes output on as it comes. It drops what follows the command's end, and so never blocks an orphan.
encode() {
	local chunk last
	until [[ $last ]]; do
		[[ ! -e $call.ended ]] || last=1
		chunk=$(dd bs=1M count=1 status=none | base64 -w0)
		[[ $chunk ]] || return 0
		echo "$chunk"
	done
	exec cat >/dev/null
}

attend() {
	local status kills orphans flags=() user system full
	chmod 666 /proc/self/fd/1 /proc/self/fd/2 # or the guest could not open /dev/stdout
	exec 4>&2 2>/dev/null
	if [[ $alone ]]; then
		purge
		inside empty_outbox 2>&4 || exit
	fi
	kills=$(memory_kills) orphans=$(orphans_time)
	export base call source processes window
	nsenter --target "$holder" --mount --pid --no-fork bash -c '. "$base/box.sh"; start; exit' 2>/dev/null
	status=$?
	[[ ! $relay ]] || kill "$relay"
	if [[ $alone ]]; then
		purge
		orphans=$(($(orphans_time) - orphans))
	else
		orphans=0
	fi
	times >"$call.times"
	{ read -r && read -r user system; } <"$call.times"
	[[ ! -e $base/expired ]] || flags+=(expired)
	(($(memory_kills) == kills)) || flags+=(memory)
	# The holder's root leads to the mounts of its namespace.
	full=$(stat -f -c ' %a %d ' "${writable[@]/#//proc/$holder/root$disks/}")
	[[ $full != *" 0 "* ]] || flags+=(disk)
	printf '%s%s\n' "$mark" "$status $user $system ${orphans}0ms ${flags[*]}"
	printf %s "$mark" >&4
	rm -f "$call".{words,times,script}
	: >"$call.ended"
}

# inside FUNCTION runs one where the box's mounts are.
inside() { base=$base nsenter --target "$holder" --mount bash -c '. "$base/box.sh"; "$@"' triplane "$@"; }

empty_outbox() { chmod 755 "$disks/0/triplane/out" && find "$disks/0/triplane/out" -mindepth 1 -delete; }

memory_kills() {
	local name count
	while read -r name count; do [[ $name != oom_kill ]] || break; done </proc/vmstat
	echo "${count:-0}"
}

# orphans_time is the processor time of all that the first process has reaped, in hundredths of a second.
orphans_time() {
	local fields
	read -r -a fields <"/proc/$holder/stat"
	echo $((fields[15] + fields[16]))
}

# start runs in a shell that is outside the box, and whose children are inside.
start() (
	exec 2>&4 4>&- 5<"$call.words" <"$source"
	for fd in /proc/self/fd/*; do # whatever the machine's own services have leaked
		fd=${fd##*/}
		((fd <= 2 || fd == 5)) || exec {fd}>&-
	done
	# The lease's watcher marks its end before it kills, so a command either sees that or is killed.
	[[ -e $root/proc/1 && ! -e $base/expired ]] || exit
	echo 1000 >/proc/self/oom_score_adj
	launch="$(declare -f launch cannot); launch"
	ulimit -c 0
	# The first fails only where the machine's own limit is lower. The second holds until launch, because the kernel
	# does not count a process against the user that it is about to become.
	ulimit -u "$processes" 2>/dev/null && ulimit -Su $((processes - 1))
	if [[ ! $window ]]; then
		as_guest setsid bash -c "$launch"
	fi
	SHELL=$BASH as_guest setsid script -qefc "stty $window; $launch" /dev/null
)

# launch runs as the guest, and becomes the command. What cannot start ends as it would in a shell.
launch() {
	local words dir places count program place file start terminal=
	mapfile -d '' -u 5 words
	exec 5<&-
	ulimit -Su hard
	[[ ! -t 0 ]] || terminal=$(tty)
	echo "started $$ $terminal"
	dir=${words[0]} places=${words[1]}: count=${words[2]}
	program=${words[count + 3]}
	[[ -e $dir ]] || cannot 127 "cannot enter $dir: no such folder"
	cd -P -- "$dir" 2>/dev/null || cannot 126 "cannot enter $dir"
	[[ $program != */* ]] || file=$program places=
	while [[ $places ]]; do
		place=${places%%:*} places=${places#*:}
		[[ -f ${place:=.}/$program ]] || continue
		file=$place/$program
		[[ ! -x $file ]] || break
	done
	[[ -e $file ]] || cannot 127 "$program: command not found"
	[[ -f $file && -x $file ]] || cannot 126 "$program: permission denied"
	# env would hand any other file to a shell.
	if [[ -r $file ]]; then
		IFS= read -r -d '' -n 4 start <"$file"
		[[ $start == '#!'* || $start == $'\x7fELF' ]] || cannot 126 "$program: exec format error"
	fi
	# It would also take a name with an equals sign for a variable.
	[[ $program != *=* ]] || words=("${words[@]:0:count+3}" "$(type -P nice)" -n 0 -- "${words[@]:count+3}")
	exec env -i -- "${words[@]:3}"
}

cannot() {
	printf 'triplane: %s\n' "$2" >&2
	exit "$1"
}

# among SCRIPT runs a script of builtins as one of the box's processes.
among() {
	[[ -e /proc/$holder/root$root/proc/1 ]] && nsenter --target "$holder" --pid bash -c "$1" 2>/dev/null
}

# purge kills every process but the first, and returns once they are gone.
purge() {
	local left
	while left=("/proc/$holder/root$root/proc"/[0-9]*) && ((${#left[@]} > 1)); do
		among 'kill -KILL -1'
		sleep 0.005
	done
}

expire() { : >"$base/expired" && purge; }

# signal NAME LEADER signals a command's group. It may have just ended.
signal() {
	among "kill -$1 -- -$2"
	if [[ $1 == CONT ]]; then
		local stat fields
		read -r stat <"$root/proc/$2/stat" && read -r -a fields <<<"${stat##*) }"
		((fields[1] <= 1)) || among "kill -CONT ${fields[1]}" # a terminal's keeper stops when its command does
	fi
	return 0
}

# end_session LEADER kills a command, and all that has not left its session. It goes by groups, which no fork can
# outrun. The leader's is the last, so that its end finds the rest killed.
end_session() {
	local -A seen
	local file stat fields groups=first round
	among "kill -STOP -- -$1"
	for ((round = 0; round < 100 && ${#groups}; round++)); do
		groups=
		for file in "$root"/proc/[0-9]*/stat; do
			stat=
			IFS= read -r -d '' stat <"$file"
			read -r -a fields <<<"${stat##*) }"
			if [[ ${fields[3]} == "$1" && ${fields[2]} != "$1" && ! ${seen[$file]} ]]; then
				seen[$file]=1 groups+=" -${fields[2]}"
			fi
		done
		[[ ! $groups ]] || among "kill -KILL --$groups"
	done
	stat=
	read -r stat <"$root/proc/$1/stat"
	read -r -a fields <<<"${stat##*) }"
	among "kill -KILL -- -$1; ((${fields[1]:-0} <= 1)) || kill -CONT ${fields[1]}"
	return 0
}

# resize TERMINAL SIZE... does nothing to a terminal that has closed.
resize() { (as_guest stty -F "$@") || true; }
