package shell

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// headers is room for what an archive of a small disk has besides the files' content.
const headers = 16 << 20

func (b *Box) takeBaseline(ctx context.Context) (err error) {
	b.baseline, err = b.scan(ctx, b.disks.parts(guest.Changeable(b.views, nil, nil)), false)
	return err
}

func (b *Box) scan(ctx context.Context, parts []part, live bool) ([]tree, error) {
	const longestListing = 512 << 20
	room := b.writableRoom()
	c, done := b.newCall(ctx, room)
	defer done()
	function := []string{"scan", fmt.Sprint(room + headers), flag(live)}
	for _, p := range parts {
		function = append(function, place(p.disk, p.path))
	}
	var text bytes.Buffer
	if err := c.ask(&text, longestListing, function...); err != nil {
		return nil, fmt.Errorf("list the sandbox's files: %w", err)
	}
	return parseListing(text.Bytes(), b.disks, parts)
}

// Changes implements [sandbox.Box]. The machine lists its files, and sends those that differ from the baseline, which
// is kept here.
func (b *Box) Changes(ctx context.Context, w io.Writer, under ...string) error {
	b.comparing.Lock()
	defer b.comparing.Unlock()
	live := b.live.Load()
	if !live {
		b.still.Lock()
		defer b.still.Unlock()
		live = b.live.Load()
	}
	parts := b.disks.parts(guest.Changeable(b.views, under, nil))
	after, err := b.scan(ctx, parts, live)
	if err != nil {
		return err
	}
	changes := compare(b.baseline, after, parts)
	files, err := b.pack(ctx, changes, live)
	if err != nil {
		return fmt.Errorf("fetch the sandbox's changes: %w", err)
	}
	defer files.close()

	buffered := bufio.NewWriterSize(w, 64<<10)
	out := layer.NewWriter(buffered)
	for _, c := range changes {
		if c.after.Kind != layer.File {
			err = out.Add(c.after.Entry, nil)
		} else {
			err = files.write(out, c, after[c.disk], live)
		}
		if err != nil {
			return err
		}
	}
	if err := errors.Join(out.Close(), buffered.Flush()); err != nil {
		return err
	}
	for _, p := range parts {
		b.baseline[p.disk].graft(p.path, after[p.disk])
	}
	return nil
}

// graft takes what another tree has at top. A parent that the layer only implied gets an entry with no attributes, so
// that it shows as changed, or as deleted, once Changes covers it.
func (t tree) graft(top string, from tree) {
	maps.DeleteFunc(t, func(p string, _ item) bool { return layer.Within(p, top) })
	for p, found := range from {
		if layer.Within(p, top) {
			t[p] = found
		}
	}
	if _, exists := t[top]; !exists {
		return
	}
	for p := path.Dir(top); p != "/" && t[p].Kind != layer.Dir; p = path.Dir(p) {
		t[p] = item{Entry: layer.Entry{Path: p, Kind: layer.Dir}}
	}
}

// change is a path that differs, or a file that may.
type change struct {
	disk          int
	before, after item
}

// compare lists what turns one state of the parts into another, parents first. It gives each file in after that is
// known to be as it was the sum that it had.
func compare(before, after []tree, parts []part) (changes []change) {
	for _, part := range parts {
		was, is := before[part.disk], after[part.disk]
		paths := slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(is))
		paths = slices.DeleteFunc(paths, func(p string) bool { return !layer.Within(p, part.path) })
		slices.Sort(paths)
		for _, p := range slices.Compact(paths) {
			old := was[p]
			switch now, exists := is[p]; {
			case !exists && (p == part.path || is[path.Dir(p)].Kind == layer.Dir):
				changes = append(changes, change{part.disk, old, item{Entry: layer.Entry{Path: p, Kind: layer.Deleted}}})
			case !exists: // it has gone with its folder
			case !old.alike(now), now.Kind == layer.File && !sameContent(old, now):
				changes = append(changes, change{part.disk, old, now})
			default:
				now.sum = old.sum
				is[p] = now
			}
		}
	}
	return changes
}

func sameContent(before, after item) bool {
	if after.sum != "" {
		return after.sum == before.sum
	}
	return after.stamp != "" && after.stamp == before.stamp
}

// packed is the files that the machine sent, by their places.
type packed struct {
	archive *os.File
	files   map[string]packedFile
}

type packedFile struct {
	*tar.Header
	offset int64
}

func (p packed) close() {
	if p.archive != nil {
		p.archive.Close()
	}
}

func (b *Box) pack(ctx context.Context, changes []change, live bool) (p packed, err error) {
	var wanted []byte
	for _, c := range changes {
		if c.after.Kind == layer.File {
			wanted = append(append(wanted, place(c.disk, c.after.Path)...), 0)
		}
	}
	if len(wanted) == 0 {
		return p, nil
	}
	limit := 2*b.writableRoom() + headers
	c, done := b.newCall(ctx, limit)
	defer done()
	if _, err := c.Write(wanted); err != nil {
		return p, err
	}
	c.endPart()
	if p.archive, err = spooled(func(w io.Writer) error { return c.ask(w, limit, "pack", flag(live)) }); err != nil {
		return p, err
	}
	if p.files, err = index(p.archive, b.writableRoom()); err != nil {
		p.close()
	}
	return p, err
}

// index finds the regular files in an archive, whose content may add up to room.
func index(archive *os.File, room int64) (map[string]packedFile, error) {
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
		if h.Typeflag == tar.TypeReg {
			files[h.Name] = packedFile{h, offset}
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
	now.Mode, now.Size, now.ModTime = file.FileInfo().Mode().Perm(), file.Size, file.ModTime
	hash := sha256.New()
	if _, err := io.Copy(hash, io.NewSectionReader(p.archive, file.offset, file.Size)); err != nil {
		return err
	}
	now.sum = hex.EncodeToString(hash.Sum(nil))
	if after[now.Path] = now; now.alike(c.before) && now.sum == c.before.sum {
		return nil
	}
	return out.Add(now.Entry, io.NewSectionReader(p.archive, file.offset, file.Size))
}
