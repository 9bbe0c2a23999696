package filetar

import (
	"archive/tar"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// Pack writes a tar file that holds the file or folder at from under a name. It follows a link only if from is one.
func Pack(w io.Writer, from, name string) error {
	from, err := filepath.EvalSymlinks(from)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(w)
	err = filepath.Walk(from, func(at string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		below, err := filepath.Rel(from, at)
		if err != nil {
			return err
		}
		return packOne(archive, at, path.Join(name, filepath.ToSlash(below)), info)
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

// packOne gives an entry no time, so that, as after cp, a build tool sees that it is new.
func packOne(archive *tar.Writer, at, name string, info fs.FileInfo) (err error) {
	h := &tar.Header{Name: name, Mode: int64(info.Mode().Perm())}
	switch info.Mode().Type() {
	case fs.ModeDir:
		h.Typeflag = tar.TypeDir
	case fs.ModeSymlink:
		h.Typeflag = tar.TypeSymlink
		if h.Linkname, err = os.Readlink(at); err != nil {
			return err
		}
	case 0:
		file, err := os.Open(at)
		if err != nil {
			return err
		}
		defer file.Close()
		h.Typeflag, h.Size = tar.TypeReg, info.Size()
		return add(archive, h, file)
	default:
		return &fs.PathError{Op: "copy", Path: at, Err: errors.New("it is no file, folder or symbolic link")}
	}
	return add(archive, h, nil)
}

// Unpack puts at to the one file or folder that a tar file holds. Whatever r says, it writes nothing elsewhere, and
// nothing through a link. Each file appears whole or not at all.
func Unpack(r io.Reader, to string) error {
	to, err := filepath.Abs(to)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(filepath.Dir(to))
	if err != nil {
		return err
	}
	defer root.Close()
	top, folders := "", map[string]bool{}
	return walk(r, func(h *tar.Header, content io.Reader) error {
		if top == "" {
			top = h.Name
		} else if !folders[path.Dir(h.Name)] {
			return fmt.Errorf("%w: %q lies in none of its folders", ErrMalformed, h.Name)
		}
		below := h.Name
		if top != "." {
			below = strings.TrimPrefix(h.Name, top)
		}
		folders[h.Name] = h.Typeflag == tar.TypeDir
		return place(root, filepath.Join(filepath.Base(to), below), h, content)
	})
}

func place(root *os.Root, name string, h *tar.Header, content io.Reader) error {
	old, err := root.Lstat(name)
	switch folder := h.Typeflag == tar.TypeDir; {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case err == nil && (old.IsDir() != folder || old.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0):
		return &fs.PathError{Op: "copy to", Path: filepath.Join(root.Name(), name), Err: errors.New("something of another kind is in the way")}
	case err == nil && folder:
		return nil
	case folder:
		return root.Mkdir(name, fs.FileMode(h.Mode)|0o700) // or its files could not follow
	}
	draft := filepath.Join(filepath.Dir(name), ".triplane-"+rand.Text())
	if h.Typeflag == tar.TypeSymlink {
		err = root.Symlink(h.Linkname, draft)
	} else {
		err = create(root, draft, fs.FileMode(h.Mode), content)
	}
	if err == nil {
		err = root.Rename(draft, name)
	}
	if err != nil {
		_ = root.Remove(draft) // it may never have been made
	}
	return err
}

func create(root *os.Root, name string, mode fs.FileMode, content io.Reader) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
