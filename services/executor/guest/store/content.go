//go:build linux

package store

import (
	"errors"
	"hash/maphash"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/layer"
)

// stamp tells a file that has been touched from one that has not. A command cannot set it, though a write through
// a shared mapping does not move it. The zero stamp vouches for nothing.
type stamp struct {
	inode   uint64
	changed unix.Timespec
}

func stampOf(stat *unix.Stat_t) stamp { return stamp{inode: stat.Ino, changed: stat.Ctim} }

// tick is twice that of the slowest kernel's clock.
const tick = 20 * time.Millisecond

// settled returns the stamp, unless it is so fresh that another change could get the same one.
func (s stamp) settled() stamp {
	if time.Since(time.Unix(s.changed.Unix())) < tick {
		return stamp{}
	}
	return s
}

// Stamp lets the first quick Changes pass over the files that came from layers. It follows Settle.
func (s *Store) Stamp() {
	s.stampTree("", s.baseline)
	for _, m := range s.mounts {
		m.Stamp()
	}
}

func (s *Store) stampTree(p string, n *node) {
	var stat unix.Stat_t
	if n.kind == layer.File && !n.unread && unix.Fstatat(s.rootOf(p), relative(p), &stat, unix.AT_SYMLINK_NOFOLLOW) == nil {
		n.stamp = stampOf(&stat).settled()
	}
	for name, child := range n.children {
		s.stampTree(p+"/"+name, child)
	}
}

// errMoved marks a path that a command has changed since the scan.
var errMoved = errors.New("no longer what it was")

// moved reports whether an error comes of a path having gone, or become something else.
func moved(err error) bool {
	for _, cause := range []error{errMoved, unix.ENOENT, unix.ENOTDIR, unix.ELOOP, unix.ENXIO, unix.EINVAL, unix.EWOULDBLOCK} {
		if errors.Is(err, cause) {
			return true
		}
	}
	return false
}

// compareFile leaves in after what the layer says, whatever the file has become meanwhile.
func (c *comparison) compareFile(p string, before, after *node) error {
	after.unread = false
	if c.quick && !before.unread && before.attributes == after.attributes && before.stamp == after.stamp {
		after.sum = before.sum
		return nil
	}
	file, err := c.openScanned(p, after)
	if err != nil {
		return err
	}
	defer file.close()
	content := func() io.Reader {
		return io.LimitReader(io.MultiReader(io.NewSectionReader(file, 0, after.size), zeros{}), after.size)
	}
	if before.attributes == after.attributes {
		if err := c.sumInBase(p, before); err != nil {
			return err
		}
		if after.sum, err = c.sum(content()); err != nil || after.sum == before.sum {
			return err
		}
	}
	var hash maphash.Hash
	hash.SetSeed(c.seed)
	err = c.out.Add(after.entry(p), io.TeeReader(content(), &hash))
	after.sum = hash.Sum64()
	return err
}

func (s *Store) sum(content io.Reader) (uint64, error) {
	var hash maphash.Hash
	hash.SetSeed(s.seed)
	_, err := io.CopyBuffer(&hash, content, s.buffer)
	return hash.Sum64(), err
}

// openScanned opens a file that the scan found, and keeps its stamp only if that vouches for what is read next.
func (s *Store) openScanned(p string, n *node) (descriptor, error) {
	file, err := openDescriptor(s.rootOf(p), relative(p), unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return -1, err
	}
	var stat unix.Stat_t
	fd := int(file)
	if err := unix.Fstat(fd, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		file.close()
		return -1, errMoved
	}
	if n.stamp != stampOf(&stat).settled() {
		n.stamp = stamp{}
	}
	if stat.Size <= n.size {
		// It may be another file by now. One that has grown is held to the size that the scan allowed.
		n.attributes = attributesOf(&stat)
	}
	// A write moves the stamp as it begins. This waits for one that is under way, as a read would not.
	_, _ = unix.Seek(fd, 0, unix.SEEK_DATA)
	return file, nil
}

// zeros fills up a file that was cut short while it was read.
type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}
