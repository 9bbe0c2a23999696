//go:build linux && (amd64 || arm64)

package jail

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/triplane-run/triplane/services/executor/sandbox/trust"
)

// writeTrust writes the trust stores into the root.
func writeTrust() error {
	for name, fd := range map[string]uintptr{trust.CA: caFD, trust.Bundle: bundleFD, trust.Java: javaFD} {
		if err := copyIn(name, os.NewFile(fd, name)); err != nil {
			return fmt.Errorf("trust the gateway's CA: %w", err)
		}
	}
	return nil
}

// mountStores lays the trust stores over the host's own.
func mountStores(replace map[string]string) error {
	var all mounts
	for place, store := range replace {
		// The host may have lost the file since the image was planned, or keep it from the guest.
		if _, err := os.Stat("." + place); errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			continue
		}
		if err := all.add("."+store, place, readOnly); err != nil {
			return err
		}
	}
	return all.attach()
}

// linkStores puts the trust stores where they will hide an image's own. That fails only for a store that is
// under a made-up file, and so is hidden anyway.
func linkStores(replace map[string]string) {
	for place, store := range replace {
		_ = os.MkdirAll("."+path.Dir(place), 0o755)
		_ = os.Link("."+store, "."+place)
	}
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
