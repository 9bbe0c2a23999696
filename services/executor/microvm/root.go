//go:build linux && amd64

package microvm

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/local/rootfs"
)

// outerRoot plans what QEMU and virtiofsd see: themselves, the host's libraries, and QEMU's firmware.
func outerRoot(s settings) rootfs.Image {
	root := rootfs.Image{Links: map[string]string{}, Files: map[string]string{}}
	var shown []string
	show := func(p string) {
		source, err := filepath.EvalSymlinks(p)
		if err == nil && !slices.ContainsFunc(shown, func(dir string) bool { return layer.Within(p, dir) }) {
			root.Binds, shown = append(root.Binds, rootfs.Bind{Source: source, Target: p}), append(shown, p)
		}
	}
	for _, dir := range []string{"/lib", "/lib64", "/usr/lib", "/usr/lib64"} {
		if target, err := os.Readlink(dir); err == nil && filepath.Dir(dir) == "/" {
			root.Links[dir], shown = target, append(shown, dir)
		} else {
			show(dir)
		}
	}
	firmware := s.firmware()
	for _, p := range []string{
		filepath.Join(s.prefix(), "lib"), filepath.Join(s.prefix(), "lib64"), "/etc/ld.so.cache",
		firmware[0], firmware[1], s.QEMU, s.Virtiofsd,
	} {
		show(p)
	}
	if s.KVM != "" {
		root.Files[kvmDevice] = "" // a place for the monitor to mount it
	}
	return root
}
