//go:build linux

// Package transfer writes and reads a guest's files for a caller, as a command would, while commands run.
//
// It runs in the agent, whose own memory and descriptors lie behind /proc. So it finds each path a name at a
// time, from descriptors of folders: the kernel never follows a link for it, and it never enters /proc.
package transfer

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// asGuest runs work on a thread that has put its capabilities aside. The agent's user is the guest's.
func asGuest(work func() error) error {
	runtime.LockOSThread()
	header, held := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	err := unix.Capget(&header, &held[0])
	aside := held
	aside[0].Effective, aside[1].Effective = 0, 0
	if err == nil {
		err = unix.Capset(&header, &aside[0])
	}
	if err != nil {
		return fmt.Errorf("take the guest's rights: %v", err) //nolint:errorlint // It must not pass for the guest's fault.
	}
	defer func() {
		if unix.Capset(&header, &held[0]) == nil {
			runtime.UnlockOSThread() // otherwise the thread ends with the goroutine
		}
	}()
	return work()
}

// place is a name in an open folder. Nothing need be there.
type place struct {
	dir  int
	name string
}

func (p place) close() { unix.Close(p.dir) }

// stat leaves a mode of zero if nothing is there.
func (p place) stat() (stat unix.Stat_t, err error) {
	if err = unix.Fstatat(p.dir, p.name, &stat, unix.AT_SYMLINK_NOFOLLOW); errors.Is(err, unix.ENOENT) {
		return unix.Stat_t{}, nil
	}
	return stat, err
}

func kindOf(stat unix.Stat_t) uint32 { return stat.Mode & unix.S_IFMT }

var errProc = fmt.Errorf("only a command can use /proc: %w", fs.ErrPermission)

// open neither follows a link nor waits for a pipe.
func (p place) open(flags int, mode uint32) (int, error) {
	fd, err := unix.Openat(p.dir, p.name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, mode)
	if err != nil {
		return -1, err
	}
	var system unix.Statfs_t
	if err = unix.Fstatfs(fd, &system); err == nil && system.Type == unix.PROC_SUPER_MAGIC {
		err = errProc
	}
	if err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func (p place) target() (string, error) {
	var buffer [unix.PathMax]byte
	n, err := unix.Readlinkat(p.dir, p.name, buffer[:])
	return string(buffer[:max(n, 0)]), err
}

// way says how a path is resolved.
type way struct {
	// follow is whether a link at the end is followed, and create whether missing parents are made.
	follow, create bool
}

func resolve(path string, how way) (place, error) {
	const mostLinks = 40
	if len(path) >= unix.PathMax {
		return place{}, unix.ENAMETOOLONG
	}
	at := place{dir: -1}
	err := at.enter("/")
	for left, links := names(path), 0; err == nil; {
		if len(left) == 0 {
			at.name = "."
			return at, nil
		}
		at.name, left = left[0], left[1:]
		target, notLink := at.target()
		switch isLink := target != ""; {
		case len(left) == 0 && (!isLink || !how.follow):
			return at, nil
		case isLink && links == mostLinks:
			err = unix.ELOOP
		case isLink:
			if left, links = slices.Concat(names(target), left), links+1; strings.HasPrefix(target, "/") {
				err = at.enter("/")
			}
		default:
			if how.create && errors.Is(notLink, unix.ENOENT) {
				err = at.makeFolder()
			}
			if err == nil {
				err = at.enter(at.name)
			}
		}
	}
	at.close()
	return place{}, err
}

func (p *place) enter(name string) error {
	dir, err := place{p.dir, name}.open(unix.O_PATH|unix.O_DIRECTORY, 0)
	if err == nil {
		p.close()
		p.dir = dir
	}
	return err
}

// makeFolder does not mind losing a race.
func (p place) makeFolder() error {
	if err := unix.Mkdirat(p.dir, p.name, 0o755); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}

func names(p string) []string { return strings.FieldsFunc(p, func(r rune) bool { return r == '/' }) }

// explain names the path of an error, and gives it the cause that callers know it by.
func explain(path string, err error) error {
	var errno unix.Errno
	if !errors.As(err, &errno) {
		if err != nil {
			err = fmt.Errorf("%q: %w", path, err)
		}
		return err
	}
	var cause error
	switch errno {
	case unix.EROFS, unix.EBUSY, unix.ETXTBSY:
		cause = fs.ErrPermission
	case unix.ENOSPC, unix.EFBIG, unix.ENAMETOOLONG, unix.ENOMEM:
		cause = sandbox.ErrTooLarge
	case unix.ENOTDIR, unix.EISDIR, unix.ELOOP, unix.ENOTEMPTY, unix.EEXIST, unix.ENXIO:
		cause = sandbox.ErrNotRegular
	default:
		return fmt.Errorf("%q: %w", path, errno)
	}
	return fmt.Errorf("%q: %w (%s)", path, cause, errno.Error())
}
