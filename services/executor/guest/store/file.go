//go:build linux

package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// CopyFile writes the regular file that the guest sees at p. No part of p may be a link.
func CopyFile(w io.Writer, p string, limit int64) error {
	p = path.Join("/", p)
	var info fs.FileInfo
	at := ""
	for _, name := range names(p) {
		at += "/" + name
		var err error
		switch info, err = os.Lstat(at); {
		case errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.ENAMETOOLONG):
			return fmt.Errorf("%q: %w", p, fs.ErrNotExist)
		case err != nil:
			return err
		case info.Mode()&fs.ModeSymlink != 0:
			return fmt.Errorf("%q is a link, %w", at, sandbox.ErrNotRegular)
		}
	}
	if info == nil || !info.Mode().IsRegular() {
		return fmt.Errorf("%q is %w", p, sandbox.ErrNotRegular)
	}
	if info.Size() > limit {
		return fmt.Errorf("%q has %d bytes, %w of %d", p, info.Size(), sandbox.ErrTooLarge, limit)
	}
	// A command may have put something else there since.
	file, err := openAt(unix.AT_FDCWD, p, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return err
	}
	defer file.Close()
	if now, err := file.Stat(); err != nil || !now.Mode().IsRegular() {
		return fmt.Errorf("%q is %w", p, sandbox.ErrNotRegular)
	}
	_, err = io.Copy(w, io.LimitReader(file, info.Size()))
	return err
}

// Empty removes all that a folder holds, and makes it writable again. It lifts each subfolder's
// content to the top instead of descending, so no depth is too great.
func Empty(dir string) error {
	if err := os.Chmod(dir, 0o755); err != nil {
		return err
	}
	for {
		entries, err := os.ReadDir(dir)
		if err != nil || len(entries) == 0 {
			return err
		}
		for _, entry := range entries {
			p := path.Join(dir, entry.Name())
			if entry.IsDir() {
				if err := lift(p, dir); err != nil {
					return err
				}
			}
			if err := os.Remove(p); err != nil {
				return err
			}
		}
	}
}

func lift(from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := os.Rename(path.Join(from, entry.Name()), path.Join(to, rand.Text())); err != nil {
			return err
		}
	}
	return nil
}
