#!/bin/sh
# The part of sudo that scripts use. It asks for no password, keeps the environment, and serves only the group sudo.
user=root
while [ $# -gt 0 ]; do
	case $1 in
	-u) user=$2 && shift ;;
	--) shift && break ;;
	-*) ;;
	*) break ;;
	esac
	shift
done
[ -x /usr/lib/sudo-standin ] || { echo "sudo: $(id -un) is not in the sudoers file" >&2 && exit 1; }
exec /usr/lib/sudo-standin --reuid="$user" --regid="$(id -g "$user")" --init-groups -- env USER="$user" "$@"
