#!/bin/sh
# Lays out an installation, for `make install`, `make uninstall` and `make dist`.
#
#   install.sh BINARY    copies the program, and what goes with it, to $DESTDIR$PREFIX
#   install.sh --remove  takes that out again
#
# For a BINARY of another platform, GOOS names its system, and NATIVE is a triplane that runs here.
set -eu
umask 022
top=$(dirname "$0")/..
to=${DESTDIR:-}${PREFIX:?name the folder to install in}

# Not share/triplane: under ~/.local, that is the data directory.
manual=$to/share/doc/triplane
units=$to/lib/systemd/system
users=$to/lib/sysusers.d/triplane.conf
bash=$to/share/bash-completion/completions/triplane
fish=$to/share/fish/vendor_completions.d/triplane.fish
zsh=$to/share/zsh/site-functions/_triplane

# The units hold the prefix, and neither systemd nor sed would read these as they stand.
case $PREFIX in
[!/]* | *[\"\'\\%\$\|\&]*)
	echo "PREFIX must be an absolute path with none of \" ' \\ % \$ | &, and it is $PREFIX" >&2
	exit 2
	;;
esac

if [ "$1" = --remove ]; then
	rm -f "$to/bin/triplane" "$users" "$bash" "$fish" "$zsh"
	for unit in "$top"/deploy/systemd/*.service "$top"/deploy/systemd/*.target; do
		rm -f "$units/${unit##*/}"
	done
	rm -rf "$manual"
	exit
fi

# write FILE COMMAND... keeps what the command prints.
write() {
	file=$1
	shift
	mkdir -p "${file%/*}"
	"$@" >"$file"
}

# A rename leaves a running server its program, and lets no command start half of one.
mkdir -p "$to/bin"
install -m 755 "$1" "$to/bin/.triplane.new"
mv -f "$to/bin/.triplane.new" "$to/bin/triplane"

write "$bash" "${NATIVE:-$1}" completion bash
write "$fish" "${NATIVE:-$1}" completion fish
write "$zsh" "${NATIVE:-$1}" completion zsh

rm -rf "$manual"
mkdir -p "$manual/docs" "$manual/examples" "$manual/schemas"
cp "$top/LICENSE" "$manual"
cp "$top"/docs/*.png "$manual/docs"
# The source is not installed, so a link into it keeps only its text, which is its path.
for page in "$top/README.md" "$top"/docs/*.md; do
	sed -E 's,\[([^]]*)\]\((\.\./)?(cmd|deploy|e2e|examples|internal|pkg|services)(/[^)]*)?\),\1,g' "$page" >"$manual/${page#"$top"/}"
done
cp -R "$top/examples/fix-test" "$manual/examples"
cp "$top"/schemas/*.json "$manual/schemas"
chmod -R u=rwX,go=rX "$manual" # a checkout may be for its owner alone

if [ "${GOOS:-$(uname | tr '[:upper:]' '[:lower:]')}" = linux ]; then
	for unit in "$top"/deploy/systemd/*.service "$top"/deploy/systemd/*.target; do
		write "$units/${unit##*/}" sed "s|/usr/local/bin/|${PREFIX%/}/bin/|" "$unit"
	done
	write "$users" cat "$top/deploy/systemd/sysusers.conf"
fi
