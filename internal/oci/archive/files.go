package archive

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/triplane-run/triplane/internal/oci"
)

// files is a folder or a tar file. No name, and no link, leads out of it.
type files interface {
	open(name string) (io.ReadCloser, error)
	io.Closer
}

func openFiles(ctx context.Context, name string) (files, error) {
	file, err := os.Open(name)
	if err != nil && name == os.Stdin.Name() {
		// Linux does not open a socket by that name, nor a pipe that another user made, as before sudo.
		file, err = os.Stdin, nil
	}
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	if info.IsDir() {
		defer file.Close()
		root, err := os.OpenRoot(name)
		return folder{root}, err
	}
	if !info.Mode().IsRegular() || !isPlainTar(file) {
		source := file
		defer source.Close()
		if file, err = spool(ctx, source); err != nil {
			return nil, err
		}
	}
	t := tarFile{File: file, members: map[string]member{}}
	if err := t.index(); err != nil {
		return nil, errors.Join(fmt.Errorf("it is no tar file, or is cut short: %w", err), file.Close())
	}
	return t, nil
}

func isPlainTar(file *os.File) bool {
	const headers = 1 << 20
	_, err := tar.NewReader(io.NewSectionReader(file, 0, headers)).Next()
	return err == nil
}

// spool gives what is compressed, or comes through a pipe, a nameless file in which to seek.
func spool(ctx context.Context, source *os.File) (*os.File, error) {
	defer context.AfterFunc(ctx, func() { _ = source.Close() })()
	plain, err := oci.Decompress(source)
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	file, err := os.CreateTemp("", "triplane-image-")
	if err != nil {
		return nil, err
	}
	if err = os.Remove(file.Name()); err == nil {
		_, err = io.Copy(file, plain)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("unpack it into %s: %w", os.TempDir(), err), file.Close())
	}
	return file, nil
}

type folder struct{ *os.Root }

func (f folder) open(name string) (io.ReadCloser, error) {
	if info, err := f.Stat(name); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	return f.Open(name)
}

type tarFile struct {
	*os.File
	members map[string]member
}

// member is where a file's bytes lie, or else the name that it links to.
type member struct {
	offset, size int64
	link         string
}

func rooted(parts ...string) string { return path.Join(append([]string{"/"}, parts...)...) }

func (t tarFile) index() error {
	for r := tar.NewReader(t.File); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		switch name := rooted(header.Name); header.Typeflag {
		case tar.TypeReg:
			offset, err := t.Seek(0, io.SeekCurrent)
			if err != nil {
				return err
			}
			t.members[name] = member{offset: offset, size: header.Size}
		case tar.TypeSymlink: // how Docker saves a layer that comes twice
			t.members[name] = member{link: rooted(path.Dir(name), header.Linkname)}
		case tar.TypeLink:
			t.members[name] = member{link: rooted(header.Linkname)}
		}
	}
}

func (t tarFile) open(name string) (io.ReadCloser, error) {
	const mostLinks = 8
	at := rooted(name)
	for range mostLinks {
		m, ok := t.members[at]
		if ok && m.link == "" {
			return io.NopCloser(io.NewSectionReader(t.File, m.offset, m.size)), nil
		}
		at = m.link
	}
	return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
}
