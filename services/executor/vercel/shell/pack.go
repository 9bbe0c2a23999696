package shell

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// packed is the files that the machine sent, by their places.
type packed struct {
	archive *os.File
	files   map[string]packedFile
}

type packedFile struct {
	mode         fs.FileMode
	modTime      time.Time
	offset, size int64
}

func (p packed) close() {
	if p.archive != nil {
		p.archive.Close()
	}
}

func (b *Box) pack(ctx context.Context, changes []change, live bool) (p packed, err error) {
	var wanted []string
	for _, c := range changes {
		if c.after.Kind == layer.File {
			wanted = append(wanted, place(c.disk, c.after.Path))
		}
	}
	if len(wanted) == 0 {
		return p, nil
	}
	limit := 2*b.writableRoom() + headers
	c, done := b.newCall(ctx, limit)
	defer done()
	if _, err := io.WriteString(c, strings.Join(wanted, "\x00")+"\x00"); err != nil {
		return p, err
	}
	c.endPart()
	if p.archive, err = spooled(func(w io.Writer) error { return c.ask(w, limit, "pack", flag(live)) }); err != nil {
		return p, err
	}
	if p.files, err = index(p.archive, wanted, b.writableRoom()); err != nil {
		p.close()
	}
	return p, err
}

// index finds the wanted files in an archive, whose content may add up to room. It keeps nothing of any other entry,
// so the machine does not choose how much memory that takes.
func index(archive io.ReadSeeker, wanted []string, room int64) (map[string]packedFile, error) {
	wanted = slices.Sorted(slices.Values(wanted))
	files := map[string]packedFile{}
	for entries := tar.NewReader(archive); ; {
		h, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, err
		}
		if room -= min(h.Size, largest); room < 0 {
			return nil, fmt.Errorf("%w: %.200q grew past the disk's size", sandbox.ErrTooLarge, h.Name)
		}
		offset, err := archive.Seek(0, io.SeekCurrent)
		if err != nil {
			return nil, err
		}
		if i, found := slices.BinarySearch(wanted, h.Name); found && h.Typeflag == tar.TypeReg {
			files[wanted[i]] = packedFile{mode: h.FileInfo().Mode().Perm(), modTime: h.ModTime, offset: offset, size: h.Size}
		}
	}
}

// write adds a file if it has changed, and leaves in after what the layer says, whatever the scan saw.
func (p packed) write(out *layer.Writer, c change, after tree, live bool) error {
	now := c.after
	file, sent := p.files[place(c.disk, now.Path)]
	switch {
	case !sent && !live:
		return fmt.Errorf("the sandbox did not send %.200q", now.Path)
	case !sent:
		// It is taken for deleted, and whatever is there now is among the next changes.
		delete(after, now.Path)
		return out.Add(layer.Entry{Path: now.Path, Kind: layer.Deleted}, nil)
	}
	now.Mode, now.Size, now.ModTime = file.mode, file.size, file.modTime
	hash := sha256.New()
	if _, err := io.Copy(hash, io.NewSectionReader(p.archive, file.offset, file.size)); err != nil {
		return err
	}
	now.sum = hex.EncodeToString(hash.Sum(nil))
	if after[now.Path] = now; now.alike(c.before) && now.sum == c.before.sum {
		return nil
	}
	return out.Add(now.Entry, io.NewSectionReader(p.archive, file.offset, file.size))
}
