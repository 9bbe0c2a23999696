// Package filetar carries files, folders and links between a caller and an open job, as tar files.
package filetar

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/triplane-run/triplane/internal/layer"
)

// ErrMalformed marks a tar file that cannot be read, or that holds what it may not.
var ErrMalformed = errors.New("not a tar file of files, folders and symbolic links")

// walk calls visit with each entry and its content. A header has a clean relative name, which is "." for the top
// folder, and nothing that describes an owner. It takes nothing in r on trust.
func walk(r io.Reader, visit func(*tar.Header, io.Reader) error) error {
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			// A store verifies a blob, and a connection tells an end from a cut, only at the last byte.
			_, err = io.Copy(io.Discard, r)
			return err
		case errors.Is(err, tar.ErrHeader):
			return fmt.Errorf("%w: %w", ErrMalformed, err)
		case err != nil:
			return err
		}
		if header, err = plain(header); err != nil {
			return err
		}
		if err := visit(header, archive); err != nil {
			return err
		}
	}
}

func plain(h *tar.Header) (*tar.Header, error) {
	p := &tar.Header{Name: path.Clean(h.Name), Typeflag: h.Typeflag, Mode: h.Mode & int64(fs.ModePerm)}
	if path.IsAbs(p.Name) || strings.HasPrefix(p.Name+"/", "../") || p.Name == "." && h.Typeflag != tar.TypeDir {
		return nil, fmt.Errorf("%w: %.200q lies outside its folder", ErrMalformed, h.Name)
	}
	if layer.IsSparse(h) {
		return nil, fmt.Errorf("%w: %.200q is sparse", ErrMalformed, h.Name)
	}
	switch h.Typeflag {
	case tar.TypeReg:
		p.Size = h.Size
	case tar.TypeSymlink:
		p.Linkname = h.Linkname
	case tar.TypeDir:
	default:
		return nil, fmt.Errorf("%w: %.200q has the type %q", ErrMalformed, h.Name, h.Typeflag)
	}
	return p, nil
}

func add(archive *tar.Writer, h *tar.Header, content io.Reader) error {
	if err := archive.WriteHeader(h); err != nil || h.Size == 0 {
		return err
	}
	_, err := io.CopyN(archive, content, h.Size)
	if errors.Is(err, io.EOF) {
		return &fs.PathError{Op: "copy", Path: h.Name, Err: errors.New("it shrank while it was read")}
	}
	return err
}
