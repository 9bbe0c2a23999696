package kernel

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// draftName is what a file is called until it is whole.
const draftName = ".draft"

// save writes the files, then the manifest that names them, and then removes those of earlier kernels.
func (p *prepared) save(dir string) error {
	manifest, err := json.MarshalIndent(p.manifest, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	folder, err := lock(dir, syscall.LOCK_EX)
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := refuseForeign(dir); err != nil {
		return err
	}
	image, initramfs := fileName(imageName, p.manifest.Image), fileName(initramfsName, p.manifest.Initramfs)
	if err := put(folder, image, p.image); err != nil {
		return err
	}
	if err := put(folder, initramfs, p.initramfs); err != nil {
		return err
	}
	if err := put(folder, manifestName, append(manifest, '\n')); err != nil {
		return err
	}
	names, err := folder.Readdirnames(0)
	for _, name := range names {
		if isContent(name) && name != image && name != initramfs {
			err = errors.Join(err, os.Remove(filepath.Join(dir, name)))
		}
	}
	return err
}

// lock holds a folder, alone or with other readers, until the file is closed.
func lock(dir string, how int) (*os.File, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(folder.Fd()), how); err != nil {
		return nil, errors.Join(&fs.PathError{Op: "lock", Path: dir, Err: err}, folder.Close())
	}
	return folder, nil
}

// refuseForeign keeps a kernel out of a folder that is in other use, where it might replace another manifest.json.
func refuseForeign(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var foreign string
	for _, entry := range entries {
		if name := entry.Name(); isContent(name) {
			return nil
		} else if name != draftName && name != "lost+found" {
			foreign = name
		}
	}
	if _, err := readManifest(dir); err == nil || foreign == "" {
		return nil
	}
	return UnfitError{fmt.Errorf("%s holds other files, such as %s: name a folder for the kernel alone", dir, foreign)}
}

// isContent knows the names that fileName gives.
func isContent(name string) bool {
	kind, digest, _ := strings.Cut(name, "-")
	return (kind == imageName || kind == initramfsName) && len(digest) == 16 && strings.Trim(digest, "0123456789abcdef") == ""
}

// put gives a file its name once it is on the disk.
func put(folder *os.File, name string, content []byte) error {
	draft, err := os.OpenFile(filepath.Join(folder.Name(), draftName), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NOFOLLOW, 0o644)
	if err != nil {
		return err
	}
	_, err = draft.Write(content)
	if err = errors.Join(err, draft.Sync(), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), filepath.Join(folder.Name(), name))
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	return folder.Sync()
}
