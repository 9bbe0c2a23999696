package rootfs

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// ownFolders hold the job's files and none of an image's, so a diff and a checkpoint are the same on any image.
var ownFolders = []string{"/tmp", sandbox.Workspace}

// Views lists what must be mounted for a guest to see exactly what files allows, parents first.
func (im Image) Views(files contract.Filesystem) ([]guest.View, error) {
	for _, p := range slices.Concat(files.Read, files.Write) {
		if !path.IsAbs(p) || path.Clean(p) != p {
			return nil, fmt.Errorf("the filesystem path %q must be absolute and clean", p)
		}
	}
	var views []guest.View
	for _, p := range im.readOnly(files) {
		views = append(views, guest.View{Path: p})
	}
	// One mount for nested writable paths, because nothing can be renamed across mounts.
	write := layer.Outermost(files.Write)
	if slices.Contains(write, "/") {
		write = append(write, ownFolders...)
	}
	for _, p := range write {
		overlay, err := im.hasFolder(p)
		if err != nil {
			return nil, err
		}
		views = append(views, guest.View{Path: p, Writable: true, Overlay: overlay})
	}
	return append(views, guest.View{Path: sandbox.Mailboxes}, guest.View{Path: sandbox.Outbox, Writable: true}), nil
}

func (im Image) readOnly(files contract.Filesystem) []string {
	var read []string
	for _, p := range files.Read {
		if p == "/" {
			p = sandbox.Workspace
		}
		inImage := layer.WithinAny(p, im.Paths) || im.Tree != "" && !layer.WithinAny(p, ownFolders)
		if !inImage && !layer.WithinAny(p, files.Write) {
			read = append(read, p)
		}
	}
	return layer.Outermost(read)
}

// hasFolder reports whether a writable path would start with content of the image's, or says why it cannot be one.
func (im Image) hasFolder(p string) (bool, error) {
	switch {
	case layer.WithinAny(p, im.Paths), p == "/" && im.Tree == "":
		return false, fmt.Errorf("%s is part of the read-only image: choose another path to write, such as /cache", p)
	case im.Tree == "", layer.WithinAny(p, ownFolders):
		return false, nil
	}
	at := ""
	for name := range strings.FieldsFuncSeq(p, func(r rune) bool { return r == '/' }) {
		at += "/" + name
		info, err := os.Lstat(im.Tree + at)
		if _, madeUp := im.Files[at]; madeUp || err == nil && !info.IsDir() {
			return false, fmt.Errorf("the image has a link or a file at %s, so name the folder that it leads to or lies in: %w or folder", at, sandbox.ErrNotRegular)
		}
		if err != nil {
			return at == "/etc" && p == at, nil // every guest has one
		}
	}
	return true, nil
}
