package shell

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// ReadFile implements [sandbox.Box].
func (b *Box) ReadFile(ctx context.Context, p string, limit int64) ([]byte, error) {
	if err := checkPath(p); err != nil {
		return nil, err
	}
	c, done := b.newCall(ctx, limit)
	defer done()
	var content bytes.Buffer
	if err := c.ask(&content, limit, "read_file", path.Join("/", p), fmt.Sprint(limit)); err != nil {
		return nil, err
	}
	return content.Bytes(), nil
}

func checkPath(p string) error {
	if strings.Contains(p, "\x00") {
		return fmt.Errorf("%q: %w", p, fs.ErrNotExist)
	}
	return nil
}

// ReadFiles implements [sandbox.Interactive].
func (b *Box) ReadFiles(ctx context.Context, w io.Writer, p string, limit int64) error {
	if !b.open {
		return guest.ErrNotOpen
	}
	if err := checkPath(p); err != nil {
		return err
	}
	p = path.Join("/", p)
	c, done := b.newCall(ctx, limit)
	defer done()
	// The machine's archive is padded, and has entries that a layer cannot hold.
	archive, err := spooled(func(w io.Writer) error { return c.ask(w, 2*min(limit, largest)+64<<10, "read_files", p) })
	if r, ok := errors.AsType[*refusal](err); ok && r.words == notAFolder {
		return fmt.Errorf("%q: %w", p, fs.ErrNotExist)
	} else if err != nil {
		return err
	}
	defer archive.Close()
	buffered := bufio.NewWriterSize(sandbox.Capped(w, limit), 64<<10)
	if err := convert(layer.NewWriter(buffered), tar.NewReader(bufio.NewReader(archive)), p); err != nil {
		return err
	}
	return buffered.Flush()
}

// convert writes an archive of one file, or of the folder ".", as a layer that has it at top.
func convert(out *layer.Writer, archive *tar.Reader, top string) error {
	for first := true; ; first = false {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return out.Close()
		} else if err != nil {
			return err
		}
		e := layer.Entry{Path: path.Join(top, path.Join("/", h.Name)), Kind: layer.Kind(h.Typeflag), Mode: h.FileInfo().Mode().Perm(), ModTime: h.ModTime}
		if first {
			e.Path = top
		}
		switch e.Kind {
		case layer.File:
			e.Size = h.Size
		case layer.Symlink:
			e.Target = h.Linkname
		case layer.Dir:
		default:
			continue
		}
		if e.Path != "/" { // a layer has no name for it
			if err := out.Add(e, archive); err != nil {
				return err
			}
		}
	}
}

// WriteFiles implements [sandbox.Interactive]. Nothing is written until the whole layer is in the machine.
func (b *Box) WriteFiles(ctx context.Context, r io.Reader) error {
	if !b.open {
		return guest.ErrNotOpen
	}
	room := b.writableRoom()
	c, done := b.newCall(ctx, room)
	defer done()
	var steps, folders [][]string
	content := sandbox.Capped(c, 2*room+headers)
	err := layer.Walk(r, func(e layer.Entry, r io.Reader) error {
		steps = append(steps, step(stepNames[e.Kind], e))
		if e.Kind == layer.Dir {
			folders = append(folders, step("finish_folder", e))
		}
		_, err := io.Copy(content, r)
		return errors.Join(err, checkEntry(e))
	})
	if errors.Is(err, tar.ErrHeader) || errors.Is(err, tar.ErrFieldTooLong) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: %w", layer.ErrMalformed, err)
	} else if err != nil || len(steps) == 0 {
		return err
	}
	slices.Reverse(folders)
	c.endPart()
	c.attach("plan", []byte(strings.Join(slices.Concat(slices.Concat(steps, folders)...), "\x00")+"\x00"))
	b.still.RLock()
	defer b.still.RUnlock()
	return c.ask(io.Discard, 0, "write_files")
}

var stepNames = map[layer.Kind]string{layer.File: "put_file", layer.Symlink: "put_link", layer.Dir: "put_folder", layer.Deleted: "put_nothing"}

// step is the fields that the scripts' `guest_write` takes.
func step(name string, e layer.Entry) []string {
	fields := []string{name, e.Path, "", "", e.Target}
	if e.Mode != 0 {
		fields[2] = fmt.Sprintf("%o", uint32(e.Mode))
	}
	// A layer keeps the zero time as the start of 1970.
	if !e.ModTime.IsZero() && e.ModTime.UnixNano() != 0 {
		fields[3] = fmt.Sprintf("%d.%09d", e.ModTime.Unix(), e.ModTime.Nanosecond())
	}
	if e.Kind == layer.File {
		fields[4] = fmt.Sprint(e.Size)
	}
	return fields
}
