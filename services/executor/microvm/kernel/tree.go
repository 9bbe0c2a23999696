package kernel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const (
	bootFolder    = "boot/"
	modulesFolder = "lib/modules/"
)

// tree is the files under boot/ and lib/modules/ of some packages and folders, as if they were installed together.
type tree struct {
	// files returns each one's content, decompressed.
	files map[string]func() ([]byte, error)
	// spool has the packages' files one after another, as a package can be read only from start to end.
	spool *os.File
}

func (t *tree) close() {
	if t.spool != nil {
		t.spool.Close()
	}
}

func (t *tree) add(ctx context.Context, source string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return t.addFolder(source)
	}
	err = readDeb(file, func(name string, content io.Reader) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return t.keep(name, content)
	})
	if err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	return nil
}

// place returns the name under which the tree has a file, if it has any use for it.
func place(name string) (string, bool) {
	name = strings.TrimPrefix(path.Clean("/" + name)[1:], "usr/")
	return name, strings.HasPrefix(name, bootFolder) || strings.HasPrefix(name, modulesFolder)
}

func (t *tree) keep(name string, content io.Reader) (err error) {
	name, wanted := place(name)
	if !wanted {
		return nil
	}
	if t.spool == nil {
		if t.spool, err = os.CreateTemp("", "triplane-kernel-"); err != nil {
			return err
		}
		_ = os.Remove(t.spool.Name()) // at worst it is left behind
	}
	start, err := t.spool.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	size, err := io.Copy(t.spool, content)
	t.files[name] = func() ([]byte, error) { return readAll(io.NewSectionReader(t.spool, start, size)) }
	return err
}

func (t *tree) addFolder(root string) error {
	folder := os.DirFS(root)
	for _, top := range []string{bootFolder, modulesFolder, "usr/" + modulesFolder} {
		err := fs.WalkDir(folder, path.Clean(top), func(name string, entry fs.DirEntry, err error) error {
			if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) { // only root may enter some, such as boot/efi
				return nil
			} else if err != nil || entry.IsDir() {
				return err
			}
			placed, _ := place(name)
			t.files[placed] = func() ([]byte, error) { return readFile(filepath.Join(root, name)) }
			return nil
		})
		if err != nil {
			return fmt.Errorf("%s: %w", root, err)
		}
	}
	return nil
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readAll(file)
}

// read returns the first of these files that there is. If there is none, the error is fs.ErrNotExist.
func (t *tree) read(names ...string) ([]byte, error) {
	for _, name := range names {
		if t.files[name] == nil {
			continue
		}
		content, err := t.files[name]()
		if errors.Is(err, fs.ErrNotExist) { // a link that leads nowhere
			continue
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return content, nil
	}
	return nil, fmt.Errorf("%s: %w", strings.Join(names, " or "), fs.ErrNotExist)
}

// ofRelease reads a kernel's vmlinuz or config, which Debian keeps in one place and Fedora in another.
func (t *tree) ofRelease(release, name string) ([]byte, error) {
	return t.read(modulesFolder+release+"/"+name, bootFolder+name+"-"+release)
}

// releases lists the kernels that the tree has.
func (t *tree) releases() []string {
	found := map[string]bool{}
	for name := range t.files {
		if release, ok := strings.CutPrefix(name, bootFolder+"vmlinuz-"); ok {
			found[release] = true
		} else if ok, _ := path.Match(modulesFolder+"*/vmlinuz", name); ok {
			found[path.Base(path.Dir(name))] = true
		}
	}
	return slices.Sorted(maps.Keys(found))
}
