package backup

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/pack"
	"github.com/triplane-run/triplane/pkg/events"
)

// folder is the files of a backup.
type folder struct {
	dir string
	// sums has the checksum of each, by its path within dir.
	sums map[string]string
}

// markers keep a folder with secrets out of commits, and out of jobs' sources.
var markers = map[string]string{".gitignore": "*\n", pack.PrivateMarker: ""}

func create(dir string) (*folder, error) {
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return nil, events.Refuse(events.Invalid, "%s is not empty: give each backup a folder of its own", dir)
	}
	f := &folder{dir: dir, sums: map[string]string{}}
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700)); err != nil {
		return nil, events.Refuse(events.Invalid, "%s cannot be made a private folder: %v", dir, err)
	}
	for name, content := range markers {
		if err := os.WriteFile(f.path(name), []byte(content), 0o600); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

// under lists the files in one of its folders.
func (f *folder) under(dir string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.sums)), func(name string) bool { return !strings.HasPrefix(name, dir+"/") })
}

func (f *folder) write(name string, fill func(io.Writer) error) error {
	sum := sha256.New()
	err := writeFile(f.path(name), func(w io.Writer) error { return fill(io.MultiWriter(w, sum)) })
	f.sums[name] = hex.EncodeToString(sum.Sum(nil))
	return err
}

// writeFile leaves a file read-only, as the stores do, and so replaces one by removing it.
func writeFile(path string, fill func(io.Writer) error) error {
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.RemoveAll(path)); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o400)
	if err != nil {
		return err
	}
	return errors.Join(fill(file), file.Close())
}

// seal puts everything on disk, and then the checksums.
func (f *folder) seal() error {
	if err := syncTree(f.dir); err != nil {
		return err
	}
	_, err := blob.Folder(f.dir).PutNamed(sumsFile, formatSums(f.sums))
	return err
}

// syncTree puts all the files and folders in a folder on disk. Many at a time cost little more than one.
func syncTree(dir string) error {
	var group errgroup.Group
	group.SetLimit(32)
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.IsDir() || entry.Type().IsRegular()) {
			group.Go(func() error { return syncFile(filepath.Join(dir, name)) })
		}
		return err
	})
	return errors.Join(err, group.Wait())
}

func syncFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (f *folder) clear() error {
	entries, err := os.ReadDir(f.dir)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(f.path(entry.Name())))
	}
	return err
}
