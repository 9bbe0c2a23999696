# shellcheck shell=bash
# The first process of a box. It builds the root that commands see, and then watches the lease.

# boot LEASE starts that process. The call's plan says what to build.
boot() {
	local tool missing=()
	for tool in base64 cat chmod chown chroot date dd du env find grep gzip head ln mkdir mkfifo mount mountpoint mv nice \
		nsenter realpath rm setsid sha256sum sleep stat tail tar touch unshare; do
		hash "$tool" 2>/dev/null || missing+=("$tool")
	done
	sha256sum -z /dev/null &>/dev/null || missing+=(sha256sum-z) # or a change could go unseen
	((${#missing[@]} == 0)) || {
		echo "lacks ${missing[*]}"
		exit 1
	}
	export base call
	exec unshare --mount --pid --fork bash -c '. "$base/box.sh"; first_process "$1"' triplane "$1"
}

first_process() {
	local problem now
	read -r holder _ </proc/self/stat # this /proc is still the machine's
	problem=$(. "$call.plan" 2>&1) || fail "$problem"
	read -r now _ </proc/uptime
	echo $((10#${now/./} + $1)) >"$base/lease"
	echo "ready $holder $((10#${now/./}))"
	watch_lease
}

# watch_lease kills every command once the lease, a time in hundredths of a second since boot, has passed. It starts
# no process, so it works in a machine that has no room for one. Its shell reaps the orphans meanwhile.
watch_lease() {
	local now until=0 latest
	exec 3<>"$base/silence"
	while :; do
		read -r latest <"$base/lease" && ((latest > until)) && until=$latest
		read -r now _ </proc/uptime
		if ((10#${now/./} >= until)); then
			: >"$base/expired"
			(($$ == 1)) && kill -KILL -1 2>/dev/null
		fi
		read -r -t 0.25 -u 3
	done
}

# renew UNTIL moves the lease.
renew() { echo "$1" >"$call.lease" && mv "$call.lease" "$base/lease"; }

# The steps of a plan follow. One that fails ends the plan.

# disk NUMBER BYTES FILES
disk() {
	mkdir -p "$disks/$1" && mount -t tmpfs -o "nosuid,nodev,mode=755,size=$2,nr_inodes=$3" tmpfs "$disks/$1" || exit
}

# unpack trusts the archive: the executor has laid out the layers, and no entry lies behind a link.
unpack() {
	received | tar -C "$disks" -xPpf - --numeric-owner --same-owner --warning=no-timestamp || exit
	rm "$call".part-*
}

# image shows the machine's own folders, but for those that the job or the machine's services use.
image() {
	local top resolver
	mkdir "$root" && mount -t tmpfs -o nosuid,nodev,mode=755 tmpfs "$root" && mkdir -p "$root"/{dev/{pts,shm},proc,sys} || exit
	for top in /*; do
		case $top in /dev | /proc | /sys | /run | /tmp | /root | /boot | /lost+found | /workspace | /triplane) continue ;; esac
		if [[ -L $top ]]; then
			ln -s "$(realpath -m "$top")" "$root$top" || exit
		elif [[ -d $top ]]; then
			mkdir "$root$top" && mount --rbind "$top" "$root$top" || exit
		fi
	done
	resolver=$(realpath -m /etc/resolv.conf)
	if [[ -f $resolver && ! -e $root$resolver ]]; then
		mkdir -p "$root${resolver%/*}" && cat "$resolver" >"$root$resolver" || exit
	fi
	name_user passwd "sandbox:x:1000:1000:Sandbox:/tmp/home:/bin/sh"
	name_user group "sandbox:x:1000:"
	mkfifo "$base/silence" || exit
}

name_user() {
	[[ -f /etc/$1 && ! -L /etc/$1 ]] || return 0
	{
		grep -v '^[^:]*:[^:]*:1000:' "/etc/$1"
		echo "$2"
	} >"$base/$1" && mount --bind "$base/$1" "$root/etc/$1" || exit
}

# show SOURCE PATH mounts a file or a folder where the guest sees it.
show() {
	linkless "$root" "$2" || refuse "$2" "Too many levels of symbolic links"
	if [[ ! -e $root$2 && -d $1 ]]; then
		mkdir -p "$root$2" || exit
	elif [[ ! -e $root$2 ]]; then
		mkdir -p "$root${2%/*}" && : >"$root$2" || exit
	fi
	mount --bind "$1" "$root$2" || exit
}

# own PATH gives the job a folder of the machine's.
own() { chown 1000:1000 "$1" || exit; }

# seal WRITABLE... makes every other mount read-only, and takes setuid bits and devices from all.
seal() {
	local -A modes
	local place
	while read -r _ _ _ _ place _; do
		printf -v place %b "${place//\\/\\0}"
		[[ $place != "$root" && $place != "$root"/* ]] || modes[$place]=ro
	done </proc/self/mountinfo
	for place; do modes[$root$place]=rw; done
	for place in "${!modes[@]}"; do
		# One that a later mount hides may be out of reach, for the guest too.
		mount -o "remount,bind,nosuid,nodev,${modes[$place]}" "$place" || ! mountpoint -q "$place" || exit
	done
	# Root reads the disks while commands change them. An older mount program does not know this flag.
	for place in "$disks"/*; do mount -o remount,bind,nosuid,nodev,nosymfollow "$place" 2>/dev/null; done
	return 0
}

# devices makes the links of /dev, and a place for each device.
devices() {
	local name
	for name in null zero full random urandom tty; do : >"$root/dev/$name" || exit; done
	ln -s pts/ptmx /proc/self/fd "$root/dev" && ln -s /proc/self/fd/0 "$root/dev/stdin" &&
		ln -s /proc/self/fd/1 "$root/dev/stdout" && ln -s /proc/self/fd/2 "$root/dev/stderr" || exit
}

# kernel BYTES mounts the devices, so much shared memory, and a /proc that has only the box's processes.
kernel() {
	local name
	{ echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start; } 2>/dev/null # without this, only ports under 1024 are lost
	for name in null zero full random urandom tty; do mount --bind "/dev/$name" "$root/dev/$name" || exit; done
	mount -t devpts -o nosuid,noexec,newinstance,ptmxmode=666,mode=620,max=256 devpts "$root/dev/pts" &&
		mount -t tmpfs -o "nosuid,nodev,mode=1777,size=$1" tmpfs "$root/dev/shm" &&
		mount -t proc -o nosuid,nodev,noexec proc "$root/proc" || exit
}
