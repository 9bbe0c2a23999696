package archive

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"

	"github.com/triplane-run/triplane/internal/oci"
	"github.com/triplane-run/triplane/pkg/contract"
)

// Bounds on a tar file. An image has a few members for each layer.
const (
	mostMembers    = 100_000
	longestName    = 1024
	largestSpool   = 256 * contract.GiB
	largestPadding = 1 << 20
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
		defer file.Close()
		return spool(ctx, file)
	}
	t := tarFile{File: file, members: map[string]member{}}
	if err := t.index(file, math.MaxInt64); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return t, nil
}

func isPlainTar(file *os.File) bool {
	const headers = 1 << 20
	_, err := tar.NewReader(io.NewSectionReader(file, 0, headers)).Next()
	return err == nil
}

// spool gives what is compressed, or comes through a pipe, a nameless file in which to seek. Each header is judged
// as it comes, so a bomb is refused before it takes the disk.
func spool(ctx context.Context, source *os.File) (files, error) {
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
	t := tarFile{File: file, members: map[string]member{}}
	if err = os.Remove(file.Name()); err == nil {
		err = t.index(io.TeeReader(io.LimitReader(plain, int64(largestSpool)), file), int64(largestSpool))
	}
	if err == nil {
		// A checksum lies past the padding, and the writer of a pipe fails unless that is read.
		_, err = io.Copy(io.Discard, io.LimitReader(plain, largestPadding))
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return t, nil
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

// index finds the members of a tar file of at most so many bytes. Reading from must move the file's position.
func (t tarFile) index(from io.Reader, largest int64) error {
	for r, count := tar.NewReader(from), 0; ; count++ {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if _, ofDisk := errors.AsType[*fs.PathError](err); ofDisk {
			return err
		}
		if err != nil {
			return fmt.Errorf("it is no tar file, or is cut short: %w", err)
		}
		offset, err := t.Seek(0, io.SeekCurrent)
		switch {
		case err != nil:
			return err
		case count == mostMembers:
			return fmt.Errorf("it has more than %d entries", mostMembers)
		case max(len(header.Name), len(header.Linkname)) > longestName:
			return fmt.Errorf("it has a name of more than %d bytes", longestName)
		case header.Size > largest-offset:
			return fmt.Errorf("it unpacks to more than %s: give it as a plain tar file", contract.Size(largest))
		}
		switch name := rooted(header.Name); header.Typeflag {
		case tar.TypeReg:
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
