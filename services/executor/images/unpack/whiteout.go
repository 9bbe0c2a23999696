package unpack

import (
	"path"
	"strings"
)

// A whiteout hides what lower layers have under the rest of its name, and the opaque one all that they have in
// its folder. Neither touches what its own layer has, before or after it.
const (
	whiteoutPrefix = ".wh."
	opaque         = ".wh..wh..opq"
)

func (l *layer) whiteOut(marker string) error {
	folder, base := path.Dir(marker), path.Base(marker)
	hidden := strings.TrimPrefix(base, whiteoutPrefix)
	if hidden == "" || hidden == "." || hidden == ".." {
		return invalid("it is a whiteout that names no file")
	}
	if info, err := l.stat(folder); err != nil || info == nil || !info.IsDir() {
		return err
	}
	if base == opaque {
		return l.clear(folder)
	}
	return l.hide(path.Join(folder, hidden))
}

func (l *layer) hide(name string) error {
	if !l.written[name] {
		return l.root.RemoveAll(name)
	}
	if info, err := l.stat(name); err != nil || info == nil || !info.IsDir() {
		return err
	}
	return l.clear(name)
}

func (l *layer) clear(folder string) error {
	if l.cleared[folder] {
		return nil
	}
	l.cleared[folder] = true
	entries, err := l.list(folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := l.hide(path.Join(folder, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}
