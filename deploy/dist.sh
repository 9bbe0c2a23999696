#!/bin/sh
# Writes dist/, for `make dist`: an archive for each platform, and their checksums. It needs GNU tar.
#
#   dist.sh RELEASE OS/ARCH...
set -eu
umask 022
cd "$(dirname "$0")/.."
release=$1
shift
# With the commit's time on every file, one commit and one Go give the same bytes on any machine.
time=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export GOWORK=off CGO_ENABLED=0 GOOS GOARCH

# notices prints the licence of Go, and of each module that the program holds.
notices() {
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/triplane >"$work/modules"
	echo "go $(go env GOROOT)" | LC_ALL=C sort -u - "$work/modules" | while read -r module dir; do
		find "$dir/" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) | LC_ALL=C sort >"$work/found"
		[ -s "$work/found" ] || echo "found no licence of $module in $dir" >&2
		while read -r file; do
			printf '\n======== %s: %s ========\n\n' "$module" "${file##*/}"
			cat "$file"
		done <"$work/found"
	done
}

rm -rf dist
mkdir dist
for platform; do
	GOOS=${platform%/*} GOARCH=${platform#*/}
	name=triplane-$release-$GOOS-$GOARCH
	go build -trimpath -buildvcs=false -ldflags "-s -X main.release=$release" -o "$work/triplane" ./cmd/triplane
	DESTDIR=$work/root PREFIX=/usr/local NATIVE=bin/triplane deploy/install.sh "$work/triplane"
	mv "$work/root/usr/local" "$work/$name"
	notices >"$work/$name/share/doc/triplane/THIRD-PARTY-LICENSES"
	tar --create --use-compress-program 'gzip -n' --file "dist/$name.tar.gz" \
		--sort name --mtime "@$time" --owner 0 --group 0 --numeric-owner --directory "$work" "$name"
	echo "dist/$name.tar.gz"
done
(cd dist && sha256sum -- *.tar.gz >SHA256SUMS)
