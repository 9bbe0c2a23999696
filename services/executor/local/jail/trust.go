//go:build linux && (amd64 || arm64)

package jail

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/sandbox/trust"
)

// installTrust writes the trust stores into the root, and lays them over the image's own.
func installTrust(replace map[string]string) error {
	for name, fd := range map[string]uintptr{trust.CA: caFD, trust.Bundle: bundleFD, trust.Java: javaFD} {
		if err := copyIn(name, os.NewFile(fd, name)); err != nil {
			return err
		}
	}
	for place, store := range replace {
		// The host may have lost the file since the image was planned, or keep it from the guest.
		if _, err := os.Stat("." + place); errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			continue
		}
		tree, err := cloneTree(unix.AT_FDCWD, "."+store, readOnly)
		if err != nil {
			return err
		}
		if err := (mount{target: place, tree: tree}).attach(); err != nil {
			return &fs.PathError{Op: "replace", Path: place, Err: err}
		}
	}
	return nil
}

func copyIn(name string, content *os.File) error {
	defer content.Close()
	if err := os.MkdirAll("."+path.Dir(name), 0o755); err != nil {
		return err
	}
	file, err := os.Create("." + name)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
