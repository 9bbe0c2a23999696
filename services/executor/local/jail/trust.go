//go:build linux && (amd64 || arm64)

package jail

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/triplane-run/triplane/services/executor/sandbox/trust"
)

// beginTrust writes the heads of the trust stores into the root.
func beginTrust() error {
	err := os.MkdirAll("."+trust.Folder, 0o755)
	for name, fd := range map[string]uintptr{trust.Bundle: bundleFD, trust.Java: javaFD} {
		head := os.NewFile(fd, name)
		err = errors.Join(err, appendTo(name, head), head.Close())
	}
	return err
}

// finishTrust adds the gateway's CA to them.
func finishTrust(tails map[string][]byte) error {
	for name, tail := range tails {
		if err := appendTo(name, bytes.NewReader(tail)); err != nil {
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

func appendTo(name string, content io.Reader) error {
	file, err := os.OpenFile("."+name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
