// Package datadir is the layout of a data directory, and the locks by which processes share one.
package datadir

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/pack"
)

// The versions of the layout. A release that knows only the first would miss archived jobs, and run keyed ones again.
const (
	firstFormat = "1"
	format      = "2"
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
	found, err := os.ReadFile(d.Path("format"))
	if version := strings.TrimSpace(string(found)); err == nil && version != format && version != firstFormat {
		return fmt.Errorf("the data directory %s has the format %.20q, and this release reads %s: upgrade triplane", d, version, format)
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
	if errors.Is(err, fs.ErrNotExist) {
		_, err = blob.Folder(string(d)).PutNamed("format", []byte(format+"\n"))
	}
	return err
}

// Upgrade keeps earlier releases out from now on. A server calls it before it stores anything.
func (d Dir) Upgrade() error {
	found, err := os.ReadFile(d.Path("format"))
	if err != nil || strings.TrimSpace(string(found)) != firstFormat {
		return err
	}
	// Several servers may start at once, so each has a draft of its own.
	draft := "format." + rand.Text()
	if _, err := blob.Folder(d.Path(Run)).PutNamed(draft, []byte(format+"\n")); err != nil {
		return err
	}
	return os.Rename(d.Path(Run, draft), d.Path("format"))
}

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
	if owner, ok := info.Sys().(*syscall.Stat_t); !ok || int(owner.Uid) != os.Getuid() {
		return fmt.Errorf("%s belongs to another user", dir)
	}
	if info.Mode().Perm()&0o077 != 0 {
		return fmt.Errorf("other users can enter %s: run chmod 700 on it", dir)
	}
	return nil
}

// The tokens that guard the directory's TCP ports.
const (
	APIToken  = "token"
	NATSToken = "nats.token"
)

// Token returns a secret, making it on first use.
func (d Dir) Token(name string) (string, error) {
	token, err := blob.Folder(d.Path(Run)).Ensure(name, func() ([]byte, error) { return []byte(rand.Text()), nil })
	return string(token), err
}

// What a server notes for other processes.
const (
	APIURL       = "api.url"
	DashboardURL = "dashboard.url"
	NATSURL      = "nats.url"
	LastConfig   = "config.path"
)

// Note leaves a value in one step, so that no reader sees half of it.
func (d Dir) Note(name, value string) error {
	if err := os.WriteFile(d.Path(Run, name+".new"), []byte(value), 0o600); err != nil {
		return err
	}
	return os.Rename(d.Path(Run, name+".new"), d.Path(Run, name))
}

// Noted returns what Note left, or nothing.
func (d Dir) Noted(name string) string {
	value, _ := os.ReadFile(d.Path(Run, name))
	return string(value)
}
