package rootfs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

var (
	systemFolders = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"}
	// madeUpFolders are built for each box.
	madeUpFolders = []string{"/dev", "/etc", "/proc", "/sys", "/triplane"}
	usualPath     = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}
)

// Host plans the image of this machine, with the operator's tool folders and without what hide lists.
func Host(folders, hide []string) (Image, error) {
	im := Image{
		Links:  map[string]string{"/etc/mtab": "/proc/self/mounts"},
		Files:  madeUpFiles(),
		Paths:  slices.Concat(systemFolders, madeUpFolders),
		Stores: map[string]string{},
	}
	for _, dir := range systemFolders {
		if target, err := os.Readlink(dir); err == nil {
			im.Links[dir] = target
		} else {
			im.bindIfPresent(dir)
		}
	}
	for _, entry := range hostEtc() {
		im.bindIfPresent(entry)
	}
	var bins []string
	for _, dir := range folders {
		if err := im.addFolder(filepath.Clean(dir)); err != nil {
			return Image{}, fmt.Errorf("the tool folder %s: %w", dir, err)
		}
		bins = append(bins, filepath.Join(dir, "bin"))
	}
	for _, p := range slices.Concat(hide, exposedHome()) {
		im.Hidden = append(im.Hidden, im.shownAt(resolve(p))...)
	}
	im.Env = map[string]string{"PATH": im.searchPath(bins), "HOME": sandbox.Home, "LANG": "C.UTF-8"}
	for file, replacement := range hostTree.stores(im.Env, folders) {
		for _, place := range im.shownAt(file) {
			im.Stores[place] = replacement
		}
	}
	slices.Sort(im.Paths)
	return im, nil
}

func (im *Image) bindIfPresent(p string) {
	if source, err := filepath.EvalSymlinks(p); err == nil {
		im.Binds = append(im.Binds, Bind{Source: source, Target: p})
	}
}

// addFolder shows a folder at its real path, and also at the given one if that leads through a link.
func (im *Image) addFolder(dir string) error {
	if !filepath.IsAbs(dir) {
		return errors.New("give an absolute path")
	}
	source, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	if info, err := os.Stat(source); err != nil || !info.IsDir() {
		return errors.New("it is not a folder")
	}
	for _, target := range []string{source, dir} {
		if layer.WithinAny(target, madeUpFolders) || layer.Within(target, sandbox.Workspace) || layer.Within(sandbox.Home, target) {
			return fmt.Errorf("the sandbox needs %s for itself: keep the tools elsewhere, such as under /opt", target)
		}
		if !layer.WithinAny(target, im.Paths) {
			im.Binds = append(im.Binds, Bind{Source: source, Target: target})
			im.Paths = append(im.Paths, target)
		}
	}
	return nil
}

// exposedHome returns the executor's home if a system folder holds it. Some system accounts have a
// folder of programs for a home, and that must stay.
func exposedHome() []string {
	home, err := os.UserHomeDir()
	if err != nil || !layer.WithinAny(resolve(home), systemFolders) {
		return nil
	}
	if slices.ContainsFunc(usualPath, func(bin string) bool { return layer.Within(bin, home) }) {
		return nil
	}
	return []string{home}
}

// shownAt returns the paths at which the binds show a host path that has no link in it.
func (im *Image) shownAt(p string) []string {
	var places []string
	for _, bind := range im.Binds {
		if layer.Within(p, bind.Source) {
			places = append(places, bind.Target+strings.TrimPrefix(p, bind.Source))
		}
	}
	return places
}

// searchPath keeps the order of the executor's own PATH, so that a name means the same tool inside.
func (im *Image) searchPath(bins []string) string {
	var dirs []string
	for _, dir := range slices.Concat(bins, filepath.SplitList(os.Getenv("PATH")), usualPath) {
		dir = filepath.Clean(dir)
		if layer.WithinAny(dir, im.Paths) && !layer.WithinAny(dir, madeUpFolders) && !layer.WithinAny(dir, im.Hidden) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(dirs, ":")
}

// resolve makes p absolute, and follows the links in as much of it as exists.
func resolve(p string) string {
	if absolute, err := filepath.Abs(p); err == nil {
		p = absolute
	}
	if resolved, err := filepath.EvalSymlinks(p); err == nil {
		return resolved
	}
	if parent := filepath.Dir(p); parent != p {
		return filepath.Join(resolve(parent), filepath.Base(p))
	}
	return p
}
