// Package transfer turns the files that callers send and fetch into layers, and back. It trusts neither side.
package transfer

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/triplane-run/triplane/internal/layer"
)

// What a caller can get wrong.
var (
	ErrArchive = errors.New("the archive cannot be used")
	ErrNotFile = errors.New("it is a folder: ask for an archive")
)

// Unpack writes, and closes, a layer that puts a tar file's files, folders and symbolic links under dir.
func Unpack(to *layer.Writer, from io.Reader, dir string) error {
	archive := tar.NewReader(from)
	for {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, from) // reaching the end is what verifies a blob
			return errors.Join(err, to.Close())
		}
		if err != nil {
			return malformed(err)
		}
		name := path.Clean(h.Name)
		entry := layer.Entry{Path: path.Join(dir, name), Kind: layer.Kind(h.Typeflag), Mode: h.FileInfo().Mode().Perm()}
		switch {
		case h.Typeflag == tar.TypeXGlobalHeader, name == "." && entry.Kind == layer.Dir:
			continue
		case path.IsAbs(name) || name == "." || name == ".." || strings.HasPrefix(name, "../"):
			return fmt.Errorf("%w: the name %.200q leads out of the folder", ErrArchive, h.Name)
		case entry.Kind == layer.File:
			entry.Size = h.Size
		case entry.Kind == layer.Symlink:
			entry.Target = h.Linkname
		case entry.Kind != layer.Dir:
			return fmt.Errorf("%w: %.200q is no file, folder or symbolic link", ErrArchive, h.Name)
		}
		if err := to.Add(entry, archive); err != nil {
			return malformed(err)
		}
	}
}

func malformed(err error) error {
	if errors.Is(err, tar.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, tar.ErrFieldTooLong) {
		return fmt.Errorf("%w: %w", ErrArchive, err)
	}
	return err
}

// File writes the content of the one file that a layer holds, at a path.
func File(w io.Writer, from io.Reader, at string) error {
	found := false
	err := layer.Walk(from, func(e layer.Entry, content io.Reader) error {
		if found || e.Path != at || e.Kind != layer.File {
			return ErrNotFile
		}
		found = true
		_, err := io.Copy(w, content)
		return err
	})
	if err == nil && !found {
		return ErrNotFile
	}
	return err
}

// Pack writes a tar file of a layer that holds what is at a path. Names start with that path's last element.
func Pack(w io.Writer, from io.Reader, at string) error {
	archive := tar.NewWriter(w)
	err := layer.Walk(from, func(e layer.Entry, content io.Reader) error {
		if !layer.Within(e.Path, at) || e.Kind == layer.Deleted {
			return fmt.Errorf("%w: %.200q was not asked for", layer.ErrMalformed, e.Path)
		}
		h := &tar.Header{
			Name: path.Base(at) + strings.TrimPrefix(e.Path, at), Typeflag: byte(e.Kind), Mode: int64(e.Mode),
			Size: e.Size, Linkname: e.Target, ModTime: e.ModTime,
		}
		if e.Kind == layer.Dir {
			h.Name += "/"
		}
		if err := archive.WriteHeader(h); err != nil {
			return fmt.Errorf("%w: %w", layer.ErrMalformed, err)
		}
		_, err := io.Copy(archive, content)
		return err
	})
	if err != nil {
		return err
	}
	return archive.Close()
}
