package rootfs

import (
	"fmt"
	"path"
	"slices"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// WithMounts adds a view for each mount, or says why one cannot be where it is asked for.
func (im Image) WithMounts(views []guest.View, mounts []sandbox.Mount) ([]guest.View, error) {
	for _, m := range mounts {
		_, err := im.hasFolder(m.Path)
		clash := slices.IndexFunc(views, func(v guest.View) bool {
			return layer.Within(v.Path, m.Path) || (v.Size > 0 || v.Path == sandbox.Mailboxes) && layer.Within(m.Path, v.Path)
		})
		switch {
		case !path.IsAbs(m.Path) || path.Clean(m.Path) != m.Path || m.Size <= 0:
			return nil, fmt.Errorf("the mount at %q %w: it needs a size, and a path that is absolute and clean", m.Path, sandbox.ErrUnenforceable)
		case clash >= 0:
			return nil, fmt.Errorf("the mount at %s %w: it overlaps %s", m.Path, sandbox.ErrUnenforceable, views[clash].Path)
		case err != nil:
			return nil, fmt.Errorf("the mount at %s %w: %w", m.Path, sandbox.ErrUnenforceable, err)
		}
		views = append(views, guest.View{Path: m.Path, Writable: m.Writable, Size: m.Size})
	}
	return views, nil
}
