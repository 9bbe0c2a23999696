// Package layer is the form in which files enter and leave a sandbox, whatever its driver.
//
// A layer is a tar file of changes. Names are relative to the guest's root, and a folder comes before
// what it holds. An entry is a file, a folder, a symbolic link, or a deletion, which is written as a
// character device. It replaces whatever was at its path, except that a folder over a folder keeps
// the contents. Missing parents are implied.
package layer

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"
)

// Layer opens a stored layer. It may be called more than once.
type Layer func() (io.ReadCloser, error)

// Kind is what an entry puts at its path.
type Kind byte

// The kinds of entry.
const (
	File    Kind = tar.TypeReg
	Dir     Kind = tar.TypeDir
	Symlink Kind = tar.TypeSymlink
	Deleted Kind = tar.TypeChar
)

// Entry is one change.
type Entry struct {
	// Path is absolute and clean. It need not be UTF-8.
	Path string
	Kind Kind
	// Mode holds permission bits only.
	Mode    fs.FileMode
	Size    int64
	Target  string
	ModTime time.Time
}

// ErrMalformed marks a layer that breaks the format.
var ErrMalformed = errors.New("malformed layer")

// Walk calls visit with each entry and its content. It takes nothing in the layer on trust.
func Walk(r io.Reader, visit func(Entry, io.Reader) error) error {
	archive := tar.NewReader(r)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// A store verifies a blob's digest when its last byte is read.
			_, err = io.Copy(io.Discard, r)
			return err
		}
		if err != nil {
			return fmt.Errorf("read layer: %w", err)
		}
		entry, err := entryOf(header)
		if err != nil {
			return err
		}
		if err := visit(entry, archive); err != nil {
			return err
		}
	}
}

// Walk opens the layer and calls visit with each entry and its content.
func (l Layer) Walk(visit func(Entry, io.Reader) error) error {
	r, err := l()
	if err != nil {
		return err
	}
	defer r.Close()
	return Walk(r, visit)
}

func entryOf(h *tar.Header) (Entry, error) {
	name := "/" + h.Name
	if name == "/" || path.Clean(name) != name {
		return Entry{}, fmt.Errorf("%w: the name %.200q is not clean", ErrMalformed, h.Name)
	}
	if IsSparse(h) {
		return Entry{}, fmt.Errorf("%w: %.200q is sparse", ErrMalformed, h.Name)
	}
	entry := Entry{Path: name, Kind: Kind(h.Typeflag), Mode: h.FileInfo().Mode().Perm(), ModTime: h.ModTime}
	switch entry.Kind {
	case File:
		entry.Size = h.Size
	case Symlink:
		entry.Target = strings.Clone(h.Linkname) // or it keeps the whole of a long header in memory
	case Dir, Deleted:
	default:
		return Entry{}, fmt.Errorf("%w: %.200q has the type %q", ErrMalformed, h.Name, h.Typeflag)
	}
	return entry, nil
}

// IsSparse reports whether an entry that passes for a plain file has holes, and so may unfold to far more than was sent.
func IsSparse(h *tar.Header) bool {
	for key := range h.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			return true
		}
	}
	return false
}

// Writer writes a layer. One with no entries is no bytes at all, which a store need not keep.
type Writer struct {
	archive *tar.Writer
	out     *counter
}

type counter struct {
	io.Writer
	written int64
}

func (c *counter) Write(p []byte) (int, error) {
	n, err := c.Writer.Write(p)
	c.written += int64(n)
	return n, err
}

// NewWriter returns a Writer that must be closed.
func NewWriter(w io.Writer) *Writer {
	out := &counter{Writer: w}
	return &Writer{archive: tar.NewWriter(out), out: out}
}

// Size is that of the entries so far. The bytes between two such sizes are a layer by themselves.
func (w *Writer) Size() int64 {
	const block = 512 // an entry is padded only once the next begins
	return (w.out.written + block - 1) / block * block
}

// Add writes an entry. For a file it reads exactly Size bytes of content, which is otherwise unused.
func (w *Writer) Add(e Entry, content io.Reader) error {
	err := w.archive.WriteHeader(&tar.Header{
		Name: strings.TrimPrefix(e.Path, "/"), Typeflag: byte(e.Kind), Mode: int64(e.Mode.Perm()),
		Size: e.Size, Linkname: e.Target, ModTime: e.ModTime,
		Format: tar.FormatPAX, // keeps the fractions of a second that build tools compare
	})
	if err != nil || e.Size == 0 {
		return err
	}
	_, err = io.CopyN(w.archive, content, e.Size)
	return err
}

// Close ends the layer.
func (w *Writer) Close() error {
	if w.out.written == 0 {
		return nil
	}
	return w.archive.Close()
}

// Within reports whether the absolute path p is dir or lies under it.
func Within(p, dir string) bool {
	return p == dir || strings.HasPrefix(p, strings.TrimSuffix(dir, "/")+"/")
}

// WithinAny reports whether p is within one of the folders.
func WithinAny(p string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(p, dir) })
}

// Outermost sorts paths, and drops each that lies within another.
func Outermost(paths []string) []string {
	var kept []string
	for _, p := range slices.Sorted(slices.Values(paths)) {
		if !WithinAny(p, kept) {
			kept = append(kept, p)
		}
	}
	return kept
}
