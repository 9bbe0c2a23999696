package guest

import (
	"fmt"
	"path"
	"slices"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/layer"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// View is a path of the box's own files that the guest sees.
type View struct {
	Path     string
	Writable bool
}

// Views lists what must be mounted for a guest to see exactly what files allows, parents first.
// reserved are the paths that the image and the driver take.
func Views(files contract.Filesystem, reserved []string) ([]View, error) {
	for _, p := range slices.Concat(files.Read, files.Write) {
		if !path.IsAbs(p) || path.Clean(p) != p {
			return nil, fmt.Errorf("the filesystem path %q must be absolute and clean", p)
		}
	}
	for _, p := range files.Write {
		if p == "/" || withinAny(p, reserved) {
			return nil, fmt.Errorf("%s is part of the read-only image: choose another path to write, such as /cache", p)
		}
	}
	var read []string
	for _, p := range files.Read {
		if p == "/" {
			p = sandbox.Workspace
		}
		if !withinAny(p, reserved) && !withinAny(p, files.Write) {
			read = append(read, p)
		}
	}
	views := []View{{Path: sandbox.Inbox}, {Path: sandbox.Outbox, Writable: true}}
	for _, p := range outermost(read) {
		views = append(views, View{Path: p})
	}
	// One mount for nested writable paths, because nothing can be renamed across mounts.
	for _, p := range outermost(files.Write) {
		views = append(views, View{Path: p, Writable: true})
	}
	return views, nil
}

// changeable returns the paths whose changes count: those that are writable, and under one of the
// given folders if there are any.
func changeable(views []View, under []string) []string {
	if len(under) == 0 {
		under = []string{"/"}
	}
	var paths []string
	for _, view := range views {
		if !view.Writable || view.Path == sandbox.Outbox {
			continue
		}
		for _, dir := range under {
			switch dir = path.Clean(dir); {
			case layer.Within(view.Path, dir):
				paths = append(paths, view.Path)
			case layer.Within(dir, view.Path):
				paths = append(paths, dir)
			}
		}
	}
	return outermost(paths)
}

// outermost sorts paths, and drops each that lies within another.
func outermost(paths []string) []string {
	var kept []string
	for _, p := range slices.Sorted(slices.Values(paths)) {
		if !withinAny(p, kept) {
			kept = append(kept, p)
		}
	}
	return kept
}

func withinAny(p string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return layer.Within(p, dir) })
}
