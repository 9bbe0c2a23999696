package guest

import (
	"path"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// View is a path of the box's own files that the guest sees.
type View struct {
	Path     string
	Writable bool
	// Overlay is set where the image has a folder of its own, which shows through until the guest changes it.
	Overlay bool
	// Size is set where the view is a [sandbox.Mount], with a disk of its own.
	Size int64 `json:",omitempty"`
}

// Overlaid reports whether the view that shows a path lies over the image. Parents come first in views.
func Overlaid(views []View, p string) (overlaid bool) {
	for _, view := range views {
		if layer.Within(p, view.Path) {
			overlaid = view.Overlay
		}
	}
	return overlaid
}

// Changeable returns the paths whose changes count: those that are writable, and under one of the
// given folders if there are any. top lists what the root holds or held.
func Changeable(views []View, under, top []string) []string {
	if len(under) == 0 {
		under = []string{"/"}
	}
	var writable, paths []string
	for _, view := range views {
		if view.Path == "/" {
			writable = append(writable, top...)
		} else if view.Writable {
			writable = append(writable, view.Path)
		}
	}
	for _, p := range writable {
		if layer.Within(p, sandbox.Mailboxes) {
			continue
		}
		for _, dir := range under {
			switch dir = path.Clean(dir); {
			case layer.Within(p, dir):
				paths = append(paths, p)
			case layer.Within(dir, p):
				paths = append(paths, dir)
			}
		}
	}
	return layer.Outermost(paths)
}
