package blob

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// directory is the Backend of a folder. A file is on disk before its name is.
type directory struct {
	root string
	// mounted says that root must hold the Marker. Without it the store is away, and nothing is lost.
	mounted bool
}

// Marker is the file by which an operator says that a folder is a store. Triplane never makes it, since it
// cannot tell a new folder from a mount point with nothing mounted.
const Marker = ".triplane-store"

// Mount returns the Backend of a folder that the operator named.
func Mount(root string) Backend { return directory{root: root, mounted: true} }

// Mounted returns nil if a folder has its Marker, and otherwise says what to do.
func Mounted(root string) error {
	marker := filepath.Join(root, Marker)
	switch _, err := os.Stat(marker); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the store %s is away, as it has no %s: mount it or, if it is new or was wiped, run `mkdir -p %q && touch %q`", root, Marker, root, marker)
	case err != nil:
		return fmt.Errorf("the store is away: %s", err.Error())
	default:
		return nil
	}
}

func (d directory) path(key string) string { return filepath.Join(d.root, filepath.FromSlash(key)) }

func (d directory) present() error {
	if !d.mounted {
		return nil
	}
	return Mounted(d.root)
}

// unlessAway keeps a file from counting as lost because its whole store is missing.
func (d directory) unlessAway(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		if away := d.present(); away != nil {
			return away
		}
	}
	return err
}

func (d directory) Open(key string) (io.ReadCloser, error) {
	if err := d.present(); err != nil {
		return nil, err
	}
	file, err := os.Open(d.path(key))
	if err != nil {
		return nil, d.unlessAway(err)
	}
	return file, nil
}

func (d directory) Stat(key string) (Entry, error) {
	if err := d.present(); err != nil {
		return Entry{}, err
	}
	info, err := os.Stat(d.path(key))
	if err != nil {
		return Entry{}, d.unlessAway(err)
	}
	return entryOf(info), nil
}

func entryOf(info fs.FileInfo) Entry {
	return Entry{Name: info.Name(), Folder: info.IsDir(), Size: info.Size(), Modified: info.ModTime()}
}

func (d directory) List(dir, prefix string) ([]Entry, error) {
	found, err := os.ReadDir(d.path(dir))
	if away := d.present(); away != nil || errors.Is(err, fs.ErrNotExist) {
		return nil, away
	}
	var entries []Entry
	for _, entry := range found {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		if info, err := entry.Info(); err == nil {
			entries = append(entries, entryOf(info))
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return entries, err
}

func (d directory) Create(key string, content *Draft) error { return d.commit(key, content, link) }

func (d directory) Replace(key string, content *Draft) error {
	return d.commit(key, content, os.Rename)
}

func (d directory) commit(key string, content *Draft, name func(file, path string) error) error {
	if err := d.present(); err != nil {
		return err
	}
	path := d.path(key)
	if dir := filepath.Dir(path); content.dir != dir {
		own := &Draft{dir: dir}
		defer own.discard()
		if _, err := io.Copy(own, content.Reader()); err != nil {
			return err
		}
		content = own
	}
	// Whoever is told that the name is taken relies on it too, and its maker may not have synced it yet.
	err := content.name(path, name)
	if err == nil || errors.Is(err, fs.ErrExist) {
		// If the store went meanwhile, the file is in its mount point.
		if err := cmp.Or(d.present(), d.unlessAway(syncDir(filepath.Dir(path)))); err != nil {
			return err
		}
	}
	return err
}

func (d directory) Share(from, to string) error {
	if err := d.present(); err != nil {
		return err
	}
	// Expiry counts from the last time that somebody wanted the file.
	if err := os.Chtimes(d.path(from), time.Time{}, time.Now()); err != nil {
		return d.unlessAway(err)
	}
	dir := filepath.Dir(d.path(to))
	if err := makeDir(dir); err != nil {
		return err
	}
	if err := link(d.path(from), d.path(to)); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(dir)
}

func (d directory) Remove(key string) error {
	if err := d.present(); err != nil {
		return err
	}
	return os.RemoveAll(d.path(key))
}

// link gives a file a name, and unlike a rename never replaces what has it.
func link(file, name string) error {
	err := os.Link(file, name)
	if errors.Is(err, fs.ErrExist) {
		if err := os.Chtimes(name, time.Time{}, time.Now()); err != nil {
			return err
		}
	}
	return err
}

// makeDir makes a folder and its parents so that they survive a power cut.
func makeDir(dir string) error {
	err := os.Mkdir(dir, 0o700)
	if errors.Is(err, fs.ErrNotExist) {
		if err := makeDir(filepath.Dir(dir)); err != nil {
			return err
		}
		err = os.Mkdir(dir, 0o700)
	}
	switch {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err != nil:
		return err
	default:
		return syncDir(filepath.Dir(dir))
	}
}

func syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}
