package unpack

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"
)

// layer is a tree while one layer is applied to it.
type layer struct {
	*Tree
	// written has the paths that this layer made, and the folders above them. Its whiteouts spare those.
	written map[string]bool
	// cleared has the folders that hold nothing of lower layers any more.
	cleared map[string]bool
	buffer  []byte
}

// Apply adds a layer, which is a plain tar file. It reads r to its end, so r may withhold a verdict until then.
func (t *Tree) Apply(ctx context.Context, r io.Reader) error {
	const bufferSize = 128 << 10
	s := &stream{ctx: ctx, from: r, budget: &t.budget}
	l := &layer{Tree: t, written: map[string]bool{}, cleared: map[string]bool{}, buffer: make([]byte, bufferSize)}
	err := l.read(tar.NewReader(bufio.NewReaderSize(s, bufferSize)))
	if refusal, ok := errors.AsType[*Refusal](err); err == nil || ok && !refusal.TooLarge {
		// If the bytes are not the image's at all, that is the better explanation.
		_, _ = io.Copy(io.Discard, s) // s keeps the error
	}
	return cmp.Or(s.err, err)
}

func (l *layer) read(archive *tar.Reader) error {
	for {
		h, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && !errors.Is(err, tar.ErrInsecurePath):
			return invalid("%v", err)
		}
		if err := l.add(h, archive); err != nil {
			return blame(h.Name, err)
		}
	}
}

// blame tells what no disk would have taken from what this one could not.
func blame(name string, err error) error {
	if errno, _ := errors.AsType[syscall.Errno](err); errno == syscall.ENAMETOOLONG || errno == syscall.ELOOP || errno == syscall.EMLINK {
		err = invalid("%v", errno)
	}
	return fmt.Errorf("at %.200q: %w", name, err)
}

func (l *layer) add(h *tar.Header, content io.Reader) error {
	if h.Typeflag == tar.TypeXGlobalHeader {
		return l.spend("", 0)
	}
	name, err := clean(h.Name)
	if err != nil {
		return err
	}
	name, throughOwn, err := l.resolve(name)
	if err == nil {
		err = l.spend(name, h.Size)
	}
	switch {
	case err != nil:
		return err
	case name == "." && h.Typeflag != tar.TypeDir:
		return invalid("the root must be a folder")
	case name == ".":
		l.folderTimes[name] = h.ModTime
		return nil
	case strings.Contains("/"+path.Dir(name), "/"+whiteoutPrefix):
		return nil // the bookkeeping of the file system that the image was built on
	case !strings.HasPrefix(path.Base(name), whiteoutPrefix):
		return l.write(name, h, content)
	case throughOwn:
		return nil // it names what was in a folder that the link has replaced, not what the link leads to
	default:
		return l.whiteOut(name)
	}
}

func (l *layer) write(name string, h *tar.Header, content io.Reader) error {
	if err := l.ensureFolder(path.Dir(name), h.ModTime); err != nil {
		return err
	}
	for p := name; p != "."; p = path.Dir(p) {
		l.written[p] = true
	}
	switch h.Typeflag {
	case tar.TypeDir:
		return l.folder(name, h.FileInfo().Mode(), h.ModTime)
	case tar.TypeReg, tar.TypeCont, tar.TypeGNUSparse:
		return l.file(name, h, content)
	case tar.TypeSymlink:
		return l.symlink(name, h)
	case tar.TypeLink:
		return l.hardLink(name, h.Linkname)
	case tar.TypeChar, tar.TypeBlock, tar.TypeFifo:
		return l.drop(name)
	default:
		return invalid("its type %q is unknown", h.Typeflag)
	}
}

// ensureFolder makes the folders that a layer takes for granted.
func (l *layer) ensureFolder(name string, modified time.Time) error {
	if info, err := l.stat(name); err != nil || info != nil && info.IsDir() {
		return err
	}
	if err := l.spend(name, 0); err != nil {
		return err
	}
	if err := l.ensureFolder(path.Dir(name), modified); err != nil {
		return err
	}
	return l.folder(name, 0o755, modified)
}

// folder keeps what is in a folder that is there already.
func (l *layer) folder(name string, mode fs.FileMode, modified time.Time) error {
	info, err := l.stat(name)
	if err == nil && (info == nil || !info.IsDir()) {
		err = l.replace(name, func() error { return l.root.Mkdir(name, 0o700) })
	}
	if err != nil {
		return err
	}
	return l.describeFolder(name, mode, modified)
}

// replace never writes to what is there, which may be a link, or have other names.
func (l *layer) replace(name string, create func() error) error {
	if err := create(); !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := l.root.RemoveAll(name); err != nil {
		return err
	}
	return create()
}

func (l *layer) file(name string, h *tar.Header, content io.Reader) error {
	var f *os.File
	err := l.replace(name, func() (err error) {
		f, err = l.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		return err
	})
	if err != nil {
		return err
	}
	// Without its ReadFrom, the file does not make a buffer of its own.
	_, err = io.CopyBuffer(struct{ io.Writer }{f}, content, l.buffer)
	if _, ofDisk := errors.AsType[*fs.PathError](err); err != nil && !ofDisk {
		err = invalid("%v", err)
	}
	return cmp.Or(err, l.own(name), f.Chmod(fs.FileMode(h.Mode).Perm()|0o400), f.Close(), l.setTime(name, h.ModTime))
}

// symlink keeps the target as it is written. It means something only to a guest, whose root the tree is.
func (l *layer) symlink(name string, h *tar.Header) error {
	if h.Linkname == "" {
		return invalid("it is a link to nothing")
	}
	if err := l.replace(name, func() error { return l.root.Symlink(h.Linkname, name) }); err != nil {
		return err
	}
	return cmp.Or(l.own(name), l.setTime(name, h.ModTime))
}

func (l *layer) hardLink(name, to string) error {
	target, err := clean(to)
	if err == nil {
		target, _, err = l.resolve(target)
	}
	if err != nil {
		return err
	}
	switch info, err := l.stat(target); {
	case err != nil:
		return err
	case info == nil && l.dropped[target]:
		return l.drop(name)
	case info == nil || info.IsDir() || strings.HasPrefix(target, name+"/"):
		return invalid("it is a hard link to %.200q, which is no file of the image", to)
	case target == name:
		return nil
	default:
		return l.replace(name, func() error { return l.root.Link(target, name) })
	}
}

func (l *layer) drop(name string) error {
	l.dropped[name] = true
	return l.root.RemoveAll(name)
}
