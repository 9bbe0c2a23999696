// Package unpack merges the layers of an OCI image into a plain folder. A layer is hostile input: whatever it
// says, nothing outside the folder is read or changed, and what is made there carries no privilege.
package unpack

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Refusal is an error that the image causes. All others come from the reader or from the disk.
type Refusal struct {
	// TooLarge is set for an image that is over a limit, and may be sound otherwise.
	TooLarge bool
	message  string
}

func (r *Refusal) Error() string { return r.message }

func invalid(format string, args ...any) error {
	return &Refusal{message: fmt.Sprintf(format, args...)}
}

func tooLarge(format string, args ...any) error {
	return &Refusal{TooLarge: true, message: fmt.Sprintf(format, args...)}
}

// Options describes a tree.
type Options struct {
	// MaxSize and MaxEntries bound all the layers together, including what later ones remove.
	MaxSize    int64
	MaxEntries int
	// Owner, if it is set, is given every entry.
	Owner *Owner
	// Grow, if it is set, hears of each number of bytes before the disk does.
	Grow func(bytes int64)
}

// Owner is a user and a group.
type Owner struct{ UID, GID int }

// Tree is a folder that is being filled. After an error it is fit only to be closed and removed.
type Tree struct {
	budget
	// Names given to root have had their links resolved. It would refuse one that led outside all the same.
	root *os.Root
	// folderTimes wait for Finish, since each entry that is made in a folder changes its time.
	folderTimes map[string]time.Time
	// dropped has the devices and pipes that were left out, and whose hard links are too.
	dropped map[string]bool
}

// New makes the folder dir, which nothing else may change until the tree is closed.
func New(dir string, o Options) (*Tree, error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	t := &Tree{budget: budget{Options: o}, root: root, folderTimes: map[string]time.Time{}, dropped: map[string]bool{}}
	if err := t.describeFolder(".", 0o755, time.Unix(0, 0)); err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return t, nil
}

// Close leaves the folder as it is.
func (t *Tree) Close() error { return t.root.Close() }

// Finish follows the last layer, and returns about how many bytes of the disk the tree takes.
func (t *Tree) Finish() (size int64, err error) {
	return t.finish(".", map[uint64]bool{})
}

func (t *Tree) finish(folder string, linked map[uint64]bool) (int64, error) {
	entries, err := t.list(folder)
	if err != nil {
		return 0, err
	}
	size := onDisk(0)
	for _, entry := range entries {
		var more int64
		switch stat := entry.Sys().(*syscall.Stat_t); {
		case entry.IsDir():
			if more, err = t.finish(path.Join(folder, entry.Name()), linked); err != nil {
				return 0, err
			}
		case stat.Nlink == 1:
			more = onDisk(entry.Size())
		case !linked[stat.Ino]:
			more, linked[stat.Ino] = onDisk(entry.Size()), true
		}
		size += more
	}
	return size, t.setTime(folder, t.folderTimes[folder])
}

func (t *Tree) list(folder string) ([]fs.FileInfo, error) {
	f, err := t.root.Open(folder)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdir(0)
}

// describeFolder lets the owner in whatever the mode says, as root would be in a container. So a tree can be
// filled, served and removed with no privilege.
func (t *Tree) describeFolder(name string, mode fs.FileMode, modified time.Time) error {
	t.folderTimes[name] = modified
	return errors.Join(t.own(name), t.root.Chmod(name, mode&(fs.ModePerm|fs.ModeSticky)|0o700))
}

func (t *Tree) own(name string) error {
	if t.Owner == nil {
		return nil
	}
	return t.root.Lchown(name, t.Owner.UID, t.Owner.GID)
}

// setTime does not follow a link, which os.Root has no way to ask.
func (t *Tree) setTime(name string, modified time.Time) error {
	folder, err := t.root.Open(path.Dir(name))
	if err != nil {
		return err
	}
	defer folder.Close()
	at := unix.Timespec{Sec: modified.Unix(), Nsec: int64(modified.Nanosecond())}
	return os.NewSyscallError("utimensat", unix.UtimesNanoAt(int(folder.Fd()), path.Base(name), []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW))
}
