# shellcheck shell=bash
# Moving files in and out. Each function runs under answer, and outside the box's processes.

archive=(tar --create --file=- --format=pax '--pax-option=delete=atime,delete=ctime' --numeric-owner --hard-dereference --no-unquote)

# scan ROOM LIVE PATH... lists what lies at paths of the disks: the time, then two fields for each entry, then an empty
# one. Unless commands are LIVE, or the files are over ROOM, each file's digest follows, since a write through a
# shared mapping moves no time.
scan() {
	local room=$1 live=$2 path paths=() size
	shift 2
	cd "$disks" || return
	for path; do
		if linkless . "/${path%/*}" && [[ -e $path || -L $path ]]; then paths+=("$path"); fi
	done
	printf '%s\0' "$(date +%s.%N)"
	((${#paths[@]})) || return 0
	find "${paths[@]}" -ignore_readdir_race -maxdepth 2048 -printf '%y %m %s %T@ %C@ %i %p\0%l\0' || tolerate $? "$live" || return
	printf '\0'
	[[ ! $live ]] || return 0
	read -r size _ < <(du -sblc "${paths[@]}" | tail -n 1)
	# A file that gets no digest is judged by its times.
	((size > room)) || find "${paths[@]}" -type f -exec sha256sum -z {} + || true
}

# tolerate STATUS LIVE passes over the complaints of a program whose files moved under it.
tolerate() { [[ $1 == 1 && $2 ]] || return "$1"; }

# pack LIVE archives the files of the disks whose names the call has brought.
pack() {
	received | "${archive[@]}" -C "$disks" --no-recursion ${1:+--ignore-failed-read} --null --verbatim-files-from -T - || tolerate $? "$1"
}

# read_file PATH LIMIT prints a regular file, to which no link leads.
read_file() {
	linkless "$root" "$1" || refuse "$1" "Too many levels of symbolic links"
	[[ -e $root$1 ]] || refuse "$1" "No such file or directory"
	[[ -f $root$1 ]] || refuse "$1" "Is a directory"
	(($(stat -c %s "$root$1") <= $2)) || refuse "$1" "File too large"
	chroot "$root" dd "if=$1" iflag=nofollow,nonblock bs=64K status=none
}

# read_files PATH archives a file or a folder with a command's rights, under the name "." or its own.
read_files() (
	as_guest bash -c "$(declare -f guest_read refuse tolerate; declare -p archive); guest_read \"\$1\"" triplane "$1"
)

guest_read() {
	local real name=.
	real=$(realpath -e -- "$1" && echo .) || return
	real=${real%$'\n.'}
	[[ $real/ != /proc/* ]] || refuse "$1" "Permission denied"
	if [[ -f $real ]]; then
		name=./${real##*/} real=${real%/*}/
	elif [[ ! -d $real ]]; then
		refuse "$1" "Is a directory"
	fi
	cd -- "$real" || return
	[[ $real != / ]] || archive+=(--anchored --exclude=./proc)
	"${archive[@]}" --sort=name "$name" || tolerate $? live
}

# write_files applies the call's plan with a command's rights. The files' content comes on stdin, one after another.
write_files() {
	received | (
		exec 5<"$call.plan"
		as_guest bash -c "$(declare -f guest_write put_file put_link put_folder put_nothing finish_folder replace refuse); guest_write"
	)
	return "${PIPESTATUS[1]}"
}

# guest_write reads five fields for each step: its name, the path, the mode and the time, which may be empty, and a
# file's size or a link's target.
guest_write() {
	local step draft
	while mapfile -d '' -n 5 -u 5 step && ((${#step[@]})); do
		"${step[@]}" || {
			[[ ! $draft ]] || rm -f -- "$draft" 2>/dev/null
			return 1
		}
	done
}

put_file() {
	local path=$1 mode=("${2:-644}")
	if [[ -L $path ]]; then
		path=$(realpath -m -- "$path" && echo .) || return
		path=${path%$'\n.'}
	fi
	[[ $path != /proc/* ]] || refuse "$1" "Permission denied"
	if [[ -e $path || -L $path ]]; then
		[[ -f $path ]] || refuse "$1" "Is a directory"
		[[ -w $path ]] || refuse "$1" "Permission denied"
		[[ $2 ]] || mode=(--reference "$path")
	fi
	[[ -d ${path%/*}/ ]] || mkdir -p -- "${path%/*}" || return
	draft=${path%/*}/.triplane-$$-$RANDOM
	if [[ -f $path && ! -w ${path%/*}/ ]]; then
		# A file that the contract makes writable by itself is a mount, and can only be written in place.
		dd "of=$path" bs=64K "count=$4" iflag=count_bytes,fullblock status=none && chmod "${mode[@]}" -- "$path" && touch ${3:+-d "@$3"} -- "$path"
		return
	fi
	dd "of=$draft" conv=excl bs=64K "count=$4" iflag=count_bytes,fullblock status=none && chmod "${mode[@]}" -- "$draft" && replace "$path" "$3"
}

put_link() {
	[[ -L $1 || ! -d $1 ]] || refuse "$1" "Is a directory"
	[[ -d ${1%/*}/ ]] || mkdir -p -- "${1%/*}" || return
	draft=${1%/*}/.triplane-$$-$RANDOM
	ln -sT -- "$4" "$draft" && replace "$1" "$3"
}

# replace PATH TIME puts the draft in place in one step.
replace() { { [[ ! $2 ]] || touch -h -d "@$2" -- "$draft"; } && mv -fT -- "$draft" "$1"; }

put_folder() { [[ -d $1 ]] || mkdir -p -- "$1"; }

put_nothing() { rm -rf -- "$1"; }

# finish_folder comes last, since filling a folder moves its time, and its mode may forbid that.
finish_folder() {
	[[ -d $1 ]] || return 0 # a later entry has taken it away
	{ [[ ! $3 ]] || touch -d "@$3" -- "$1"; } && { [[ ! $2 ]] || chmod "$2" -- "$1"; }
}
