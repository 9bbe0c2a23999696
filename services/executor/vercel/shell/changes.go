package shell

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/guest"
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
