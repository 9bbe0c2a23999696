package backup

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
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

// sumsFile is in the form that `sha256sum --check` reads. It is written last, so a backup that has it is whole.
const sumsFile = "SHA256SUMS"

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
	var text bytes.Buffer
	for _, name := range slices.Sorted(maps.Keys(f.sums)) {
		fmt.Fprintf(&text, "%s  %s\n", f.sums[name], name)
	}
	if err := syncTree(f.dir); err != nil {
		return err
	}
	_, err := blob.Folder(f.dir).PutNamed(sumsFile, text.Bytes())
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

// verify returns a backup's files if each is as it was written.
func verify(dir string) (*folder, error) {
	f := &folder{dir: dir, sums: map[string]string{}}
	text, err := os.ReadFile(f.path(sumsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, events.Refuse(events.Invalid, "%s has no %s, so it is no backup, or one that was never finished", dir, sumsFile)
	}
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(text)) {
		sum, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "  ")
		if !filepath.IsLocal(name) {
			return nil, damaged(dir, "%s has the line %.100q", sumsFile, line)
		}
		switch found, err := checksum(f.path(name)); {
		case errors.Is(err, fs.ErrNotExist):
			return nil, damaged(dir, "%s is missing", name)
		case err != nil:
			return nil, err
		case found != sum:
			return nil, damaged(dir, "%s does not match its checksum", name)
		}
		f.sums[name] = sum
	}
	if f.sums[manifestFile] == "" {
		return nil, damaged(dir, "%s lacks %s", sumsFile, manifestFile)
	}
	return f, nil
}

func damaged(dir, format string, args ...any) error {
	return events.Refuse(events.Invalid, "the backup in %s is damaged, and nothing was restored: %s", dir, fmt.Sprintf(format, args...))
}

func checksum(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return hex.EncodeToString(sum.Sum(nil)), err
}
