// Package datadir is the layout of a data directory, and the locks by which processes share one.
package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/pack"
)

// The folders of a data directory. Only its owner can enter them.
const (
	NATS      = "nats"
	Blobs     = "blobs"
	Evidence  = "evidence"
	Keys      = "keys"
	Executors = "executors"
	// Run holds the socket, the locks, the token and the background server's log.
	Run = "run"
	// MicroVM holds the microvm driver's kernel, once one is prepared and unless the config names another folder.
	MicroVM = "microvm"
)

// Dir is the absolute path of a data directory.
type Dir string

// Locate returns the data directory at path, or the user's own for an empty path. It need not exist.
func Locate(path string) (Dir, error) {
	if path == "" {
		share := os.Getenv("XDG_DATA_HOME")
		if !filepath.IsAbs(share) {
			home, err := os.UserHomeDir()
			if err != nil {
				return "", fmt.Errorf("%w: name a data directory with --data-dir", err)
			}
			share = filepath.Join(home, ".local", "share")
		}
		path = filepath.Join(share, "triplane")
	}
	path, err := filepath.Abs(path)
	return Dir(path), err
}

// Path names something in the directory.
func (d Dir) Path(parts ...string) string { return filepath.Join(string(d), filepath.Join(parts...)) }

// Kernel is the folder of the microvm driver's kernel.
func (d Dir) Kernel(c *config.Config) string {
	return cmp.Or(c.Drivers.MicroVM.Kernel, d.Path(MicroVM))
}

// Prepare makes the directory if it is new, and refuses one that is another user's or another release's.
func (d Dir) Prepare() error {
	version, err := d.format()
	if err != nil {
		return err
	}
	// A folder that was there already may hold the user's own files too, and is not marked as ours.
	if _, missing := os.Stat(string(d)); missing != nil {
		if err := private(string(d)); err != nil {
			return fmt.Errorf("the data directory: %w", err)
		}
	}
	for _, name := range []string{NATS, Blobs, Evidence, Keys, Executors, Run} {
		if err := private(d.Path(name)); err != nil {
			return fmt.Errorf("the data directory: %w", err)
		}
	}
	if version == 0 {
		// Of two releases that find the directory new, the first to mark it has it.
		if _, err = blob.Folder(string(d)).PutNamed(formatFile, line(strconv.Itoa(format))); err == nil {
			err = d.Check()
		}
	}
	return err
}

// private makes a folder for its owner alone, or checks that it is so.
func private(dir string) error {
	info, err := os.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		// A data directory inside a checkout must not be committed, nor packed into a job's source.
		return errors.Join(
			os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o600),
			os.WriteFile(filepath.Join(dir, pack.PrivateMarker), nil, 0o600))
	}
	if err != nil {
		return err
	}
	if err := owned(dir, info); err != nil {
		return err
	}
	if info.Mode().Perm()&0o077 != 0 {
		return fmt.Errorf("other users can enter %s: run chmod 700 on it", dir)
	}
	return nil
}

func owned(dir string, info fs.FileInfo) error {
	if owner, ok := info.Sys().(*syscall.Stat_t); !ok || int(owner.Uid) != os.Getuid() {
		return fmt.Errorf("%s belongs to another user", dir)
	}
	return nil
}
