package shell

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// tree maps paths of one disk to what is there.
type tree map[string]item

type item struct {
	layer.Entry
	// sum is a file's SHA-256, in hex, if that is known.
	sum string
	// stamp tells a file that has been touched from one that has not. A command cannot set it, though a write
	// through a shared mapping does not move it. An empty one vouches for nothing.
	stamp string
}

// alike compares all that a layer says of a path, apart from a file's content.
func (i item) alike(other item) bool {
	return i.Kind == other.Kind && i.Mode == other.Mode && i.Size == other.Size && i.Target == other.Target && i.ModTime.Equal(other.ModTime)
}

// part is a path, and the disk on which its changes are looked for.
type part struct {
	disk int
	path string
}

// parts divides paths among the disks, and leaves out the mounts that cannot change.
func (all disks) parts(paths []string) (parts []part) {
	for _, p := range paths {
		if all.holder(p) == 0 {
			parts = append(parts, part{0, p})
		}
		for i, d := range all {
			switch {
			case i == 0, !d.writable:
			case layer.Within(p, d.mount):
				parts = append(parts, part{i, p})
			case layer.Within(d.mount, p):
				parts = append(parts, part{i, d.mount})
			}
		}
	}
	return parts
}

var (
	errListing = errors.New("the sandbox's list of its files is malformed")
	kinds      = map[string]layer.Kind{"f": layer.File, "d": layer.Dir, "l": layer.Symlink}
)

// listing reads what the scripts' `scan` prints.
type listing struct {
	disks disks
	parts []part
	// settled is the latest change that no later one could share a stamp with.
	settled time.Time
	trees   []tree
	// used is the apparent size on each disk. Holes and hard links take no room there, but would in a layer.
	used []int64
}

// parseListing returns a tree for each disk, in which every entry lies in one of the parts, and in a folder.
func parseListing(text []byte, all disks, parts []part) ([]tree, error) {
	const tick = 20 * time.Millisecond // twice that of the slowest kernel's clock
	next := func() string {
		field, rest, _ := bytes.Cut(text, []byte{0})
		text = rest
		return string(field)
	}
	now, err := parseTime(next())
	if err != nil {
		return nil, errListing
	}
	l := listing{disks: all, parts: parts, settled: now.Add(-tick), used: make([]int64, len(all))}
	for range all {
		l.trees = append(l.trees, tree{})
	}
	for line := next(); line != ""; line = next() {
		if err := l.add(line, next()); err != nil {
			return nil, err
		}
	}
	for line := next(); line != ""; line = next() {
		sum, name, _ := strings.Cut(line, "  ")
		if disk, p, ok := l.locate(name); ok && l.trees[disk][p].Kind == layer.File {
			found := l.trees[disk][p]
			found.sum = sum
			l.trees[disk][p] = found
		}
	}
	return l.trees, nil
}

func (l *listing) locate(name string) (disk int, p string, ok bool) {
	number, p, _ := strings.Cut(name, "/")
	disk, err := strconv.Atoi(number)
	p = "/" + p
	return disk, p, err == nil && disk >= 0 && disk < len(l.disks) && path.Clean(p) == p
}

func (l *listing) add(line, target string) error {
	const kind, mode, size, modified, changed, inode, name = 0, 1, 2, 3, 4, 5, 6
	fields := strings.SplitN(line, " ", name+1)
	if len(fields) <= name {
		return errListing
	}
	disk, p, ok := l.locate(fields[name])
	if !ok {
		return errListing
	}
	i := item{Entry: layer.Entry{Path: p, Kind: kinds[fields[kind]]}}
	// What moves while it is listed may be seen twice, or apart from its folder.
	_, seen := l.trees[disk][p]
	if seen || i.Kind == 0 || l.disks.holder(p) != disk || l.trees[disk][path.Dir(p)].Kind != layer.Dir && !l.isPart(disk, p) {
		return nil
	}
	bits, modeErr := strconv.ParseUint(fields[mode], 8, 32)
	bytes, sizeErr := strconv.ParseUint(fields[size], 10, 63)
	modTime, modErr := parseTime(fields[modified])
	changeTime, changeErr := parseTime(fields[changed])
	if errors.Join(modeErr, sizeErr, modErr, changeErr) != nil {
		return errListing
	}
	i.Mode, i.ModTime = fs.FileMode(bits).Perm(), modTime
	switch i.Kind {
	case layer.Symlink:
		if i.Target = target; target == "" {
			return nil // it has just gone
		}
	case layer.File:
		if i.Size = int64(bytes); changeTime.Before(l.settled) {
			i.stamp = fields[inode] + " " + fields[changed]
		}
	}
	if l.used[disk] += min(i.Size, largest); l.used[disk] > l.disks[disk].size {
		return fmt.Errorf("%w: with %.200q the files' apparent size is over the %d bytes of disk", sandbox.ErrTooLarge, p, l.disks[disk].size)
	}
	// A list of a disk that is in use may also have files that have gone since.
	if most := min(2*l.disks[disk].files(), mostFiles); len(l.trees[disk]) == most {
		return fmt.Errorf("%w: the sandbox lists more than %d files on one disk", sandbox.ErrTooLarge, most)
	}
	l.trees[disk][p] = i
	return checkEntry(i.Entry)
}

func (l *listing) isPart(disk int, p string) bool { return slices.Contains(l.parts, part{disk, p}) }

// parseTime reads seconds and a fraction. find prints the two apart, so the fraction adds to a negative count too.
func parseTime(text string) (time.Time, error) {
	whole, fraction, _ := strings.Cut(text, ".")
	seconds, err := strconv.ParseInt(whole, 10, 64)
	nanoseconds, fractionErr := strconv.ParseUint((fraction + "000000000")[:9], 10, 32)
	return time.Unix(seconds, int64(nanoseconds)), errors.Join(err, fractionErr)
}
