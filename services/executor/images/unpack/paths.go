package unpack

import (
	"errors"
	"io/fs"
	"path"
	"strings"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"
)

const (
	// maxPath leaves room, within the kernel's 4096 bytes, for the folder that the tree is in.
	maxPath  = 2048
	maxDepth = 128
	// maxSteps bounds the work of following the links in one path.
	maxSteps = 4 * maxDepth
)

// clean returns a name from a tar file as a path below the root. An absolute one starts at the root.
func clean(name string) (string, error) {
	name = path.Clean(strings.TrimLeft(name, "/"))
	if name == ".." || strings.HasPrefix(name, "../") {
		return "", invalid("it leads out of the image")
	}
	return name, bounded(name)
}

func bounded(name string) error {
	if len(name) > maxPath || strings.Count(name, "/") >= maxDepth {
		return invalid("a path may have %d bytes and %d levels at most", maxPath, maxDepth)
	}
	return nil
}

// resolve follows the links among a name's folders as a guest would: none leads above the root. The last part
// is not followed. It also reports whether it went through a link that this layer made.
func (l *layer) resolve(name string) (resolved string, throughOwn bool, err error) {
	w := &walk{layer: l}
	folder, err := securejoin.SecureJoinVFS("/", path.Dir(name), w)
	if err != nil {
		return "", false, err
	}
	resolved = path.Join(below(folder), path.Base(name))
	return resolved, w.throughOwn, bounded(resolved)
}

// walk shows the tree to securejoin, as if it were the whole file system.
type walk struct {
	*layer
	steps      int
	throughOwn bool
}

func (w *walk) Lstat(name string) (fs.FileInfo, error) {
	if w.steps++; w.steps > maxSteps {
		return nil, syscall.ELOOP
	}
	return w.root.Lstat(below(name))
}

func (w *walk) Readlink(name string) (string, error) {
	w.throughOwn = w.throughOwn || w.written[below(name)]
	return w.root.Readlink(below(name))
}

func below(absolute string) string { return path.Join(".", absolute) }

// stat returns nil if there is nothing at a resolved path.
func (t *Tree) stat(name string) (fs.FileInfo, error) {
	info, err := t.root.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	return info, err
}
