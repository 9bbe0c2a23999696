# shellcheck shell=bash
# What every call shares. A call runs as root, and sets these first:
#   base    the box's folder in the machine, which no command of the job can see
#   call    a path in it, which starts the name of each file that belongs to this call
#   holder  the process that holds the box's namespaces

export PATH=/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C
unset "${!SUDO_@}" BASH_ENV # the first hold the words of the call
set -o pipefail
umask 022
root=$base/root disks=$base/disks

# once ends a call that the machine was sent twice.
once() {
	set -C
	: >"$call" || exit
	set +C
}

# fail MESSAGE answers a call. The executor tells causes apart by the C library's words for them.
fail() {
	echo "fail $(printf %s "$1" | tail -c 2000 | base64 -w0)"
	exit 1
}

# answer LIMIT COMMAND... answers a call with the command's output, which is cut after LIMIT bytes. Logs are text,
# so a short answer travels as base64, and a long one is left as a file.
answer() {
	local limit=$1 ends
	shift
	[[ -e $root/proc/1 ]] || fail "the sandbox's first process has ended"
	"$@" 2>"$call.err" | head -c "$limit" | gzip -1 >"$call.out"
	ends="${PIPESTATUS[*]}"
	case $ends in
	"0 0 0") ;;
	"141 0 0") fail "File too large" ;;
	*" 0 0") fail "$(tail -c 2000 "$call.err")" ;;
	*) fail "could not store an answer ($ends)" ;;
	esac
	if (($(stat -c %s "$call.out") > 65536)); then
		echo "ok file"
	else
		echo "ok text $(base64 -w0 "$call.out")"
	fi
}

# refuse PATH CAUSE ends a command under answer.
refuse() {
	printf '%s: %s\n' "$1" "$2" >&2
	exit 1
}

# as_guest COMMAND... becomes a command with the job's root and rights. No mount there honours a setuid bit, so sudo
# is of no use to it, even in an image without setpriv.
as_guest() {
	cd "$root" || exit # not every chroot does
	if hash setpriv 2>/dev/null; then
		exec chroot "$root" setpriv --reuid 1000 --regid 1000 --clear-groups --no-new-privs --bounding-set -all --inh-caps -all "$@"
	fi
	exec chroot --userspec 1000:1000 --groups 1000 "$root" "$@"
}

# linkless TOP PATH succeeds if no part of the path under TOP is a link.
linkless() {
	local at=$2
	while [[ $at ]]; do
		[[ ! -L $1$at ]] || return
		at=${at%/*}
	done
}

# received prints what the executor uploaded for this call.
received() { cat "$call".part-*; }
