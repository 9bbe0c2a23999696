// Package kernel makes what a microVM boots from a distribution's kernel package: a folder with the kernel,
// an initramfs of the modules that a guest needs, and a manifest that names both by digest.
package kernel

import (
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/triplane-run/triplane/pkg/events"
)

const (
	manifestName = "manifest.json"
	// format is the version of the folder's layout.
	format = 1

	imageName     = "kernel"
	initramfsName = "initramfs"

	remedy = "run `triplane microvm prepare PACKAGE` with a distribution's kernel package"
)

// ErrNotPrepared says that a folder holds no kernel.
var ErrNotPrepared = errors.New("no kernel is prepared")

// Manifest describes a prepared kernel.
type Manifest struct {
	Format int `json:"format"`
	// Release is what `uname -r` prints in the guest.
	Release string      `json:"release"`
	Image   events.Blob `json:"kernel"`
	// PVH says that the image is an uncompressed ELF file that QEMU enters directly. Otherwise it is a
	// bzImage, which first unpacks itself.
	PVH       bool        `json:"pvh"`
	Initramfs events.Blob `json:"initramfs"`
	// Modules are in the initramfs, each after those that it depends on. BuiltIn are needed too, and part of the image.
	Modules []string `json:"modules"`
	BuiltIn []string `json:"built_in"`
}

// fileName has the digest in it, so that the files of a new kernel can lie beside those of the old.
func fileName(kind string, content events.Blob) string {
	return kind + "-" + strings.TrimPrefix(content.Digest, "sha256:")[:16]
}

// Kernel is a prepared kernel. It holds its files open, and so stays as it is if the folder is prepared again.
type Kernel struct {
	Manifest
	image, initramfs *os.File
}

// Open returns the kernel in a folder. It reads only the manifest: the files are checked as they are used.
func Open(dir string) (*Kernel, error) {
	// Prepare must remove no file between the reading of the manifest and the opening of what that names.
	if folder, err := lock(dir, syscall.LOCK_SH); err == nil {
		defer folder.Close()
	}
	k, err := open(dir)
	switch {
	case errors.Is(err, ErrNotPrepared):
		return nil, fmt.Errorf("%w in %s: %s", err, dir, remedy)
	case err != nil:
		return nil, fmt.Errorf("the kernel in %s cannot be used: %w: %s", dir, err, remedy)
	}
	return k, nil
}

func open(dir string) (*Kernel, error) {
	manifest, err := readManifest(dir)
	if err != nil {
		return nil, err
	}
	if lacking := manifest.lacks(); len(lacking) > 0 {
		return nil, fmt.Errorf("it was prepared without the modules %s", strings.Join(lacking, ", "))
	}
	k := &Kernel{Manifest: manifest}
	if k.image, err = os.Open(filepath.Join(dir, fileName(imageName, k.Image))); err != nil {
		return nil, err
	}
	if k.initramfs, err = os.Open(filepath.Join(dir, fileName(initramfsName, k.Initramfs))); err != nil {
		return nil, errors.Join(err, k.image.Close())
	}
	return k, nil
}

// ManifestPath names the file that changes whenever a folder is prepared.
func ManifestPath(dir string) string { return filepath.Join(dir, manifestName) }

func readManifest(dir string) (m Manifest, err error) {
	text, err := os.ReadFile(ManifestPath(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return m, ErrNotPrepared
	} else if err != nil {
		return m, err
	}
	switch err := json.Unmarshal(text, &m); {
	case m.Format > format:
		return m, fmt.Errorf("it has the format %d, and this release reads %d", m.Format, format)
	case err != nil || m.Format != format || !events.ValidDigest(m.Image.Digest) || !events.ValidDigest(m.Initramfs.Digest):
		return m, fmt.Errorf("%s is not a kernel's manifest", manifestName)
	}
	return m, nil
}

// Close lets go of the files.
func (k *Kernel) Close() error { return errors.Join(k.image.Close(), k.initramfs.Close()) }

// WriteImage writes the file for QEMU's -kernel. Damage shows only at the end, so use nothing after an error.
func (k *Kernel) WriteImage(w io.Writer) error { return send(w, k.image, k.Image) }

// WriteInitramfs writes the file for QEMU's -initrd: the modules, and then an archive of programs, "/init" among
// them. They are given as paths in the guest, each with the file to copy there.
func (k *Kernel) WriteInitramfs(w io.Writer, programs map[string]string) error {
	if err := send(w, k.initramfs, k.Initramfs); err != nil {
		return err
	}
	a := archive{w: w}
	for _, name := range slices.Sorted(maps.Keys(programs)) {
		if err := addProgram(&a, strings.TrimPrefix(name, "/"), programs[name]); err != nil {
			return err
		}
	}
	return a.close()
}

func addProgram(a *archive, name, from string) error {
	program, err := os.Open(from)
	if err != nil {
		return err
	}
	defer program.Close()
	info, err := program.Stat()
	if err != nil {
		return err
	}
	for i, c := range name {
		if c == '/' {
			a.folder(name[:i]) // Linux makes none by itself, and does not mind one twice
		}
	}
	a.file(name, 0o755, program, min(loadedSize(program), info.Size()))
	return nil
}

// loadedSize is how much of a file it takes to run it. After a program's segments come its symbols and what
// debuggers read, which a guest would unpack at each boot and then keep in its memory.
func loadedSize(program io.ReaderAt) (size int64) {
	file, err := elf.NewFile(program)
	if err != nil || len(file.Progs) == 0 {
		return math.MaxInt64
	}
	for _, segment := range file.Progs {
		size = max(size, int64(segment.Off+segment.Filesz))
	}
	return size
}

func send(w io.Writer, file *os.File, want events.Blob) error {
	sum := sha256.New()
	if _, err := io.Copy(io.MultiWriter(w, sum), io.NewSectionReader(file, 0, want.Size)); err != nil {
		return err
	}
	if events.Digest(sum.Sum(nil)) != want.Digest {
		return fmt.Errorf("%s is damaged: %s", file.Name(), remedy)
	}
	return nil
}
