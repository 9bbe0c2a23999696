//go:build linux && amd64

package microvm

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/microvm/inside"
	"github.com/triplane-run/triplane/services/executor/microvm/kernel"
)

// The files that a monitor is launched with.
const (
	imageFile = iota
	initramfsFile
	leaseFile
)

// libraryDir is where the initramfs has the libraries of a binary that needs any.
const libraryDir = "/lib"

// bootFiles keeps what VMs boot from, by the digests of the prepared files, for as long as this process lives.
// They are sealed, so that no QEMU can change what the next one boots.
var bootFiles = struct {
	sync.Mutex
	sealed map[string]*os.File
}{sealed: map[string]*os.File{}}

// openBootFiles returns the kernel, and the initramfs with this binary in it.
func openBootFiles(k *kernel.Kernel) ([]*os.File, error) {
	image, err := openSealed(k.Image.Digest, k.WriteImage)
	if err != nil {
		return nil, fmt.Errorf("load the VM's kernel: %w", err)
	}
	initramfs, err := openSealed(k.Initramfs.Digest, func(w io.Writer) error {
		programs, err := ownPrograms()
		if err != nil {
			return err
		}
		return k.WriteInitramfs(w, programs)
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("make the VM's initramfs: %w", err), image.Close())
	}
	return []*os.File{imageFile: image, initramfsFile: initramfs}, nil
}

func openSealed(digest string, write func(io.Writer) error) (*os.File, error) {
	bootFiles.Lock()
	defer bootFiles.Unlock()
	if bootFiles.sealed[digest] == nil {
		file, err := seal(write)
		if err != nil {
			return nil, err
		}
		bootFiles.sealed[digest] = file
	}
	fd, err := unix.FcntlInt(bootFiles.sealed[digest].Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "boot"), nil
}

func seal(write func(io.Writer) error) (*os.File, error) {
	fd, err := unix.MemfdCreate("boot", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "boot")
	if err = write(file); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK|unix.F_SEAL_SEAL)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// ownPrograms maps paths in the initramfs to this binary and, if it was built with cgo, to its loader and libraries.
func ownPrograms() (map[string]string, error) {
	const self = "/proc/self/exe"
	programs := map[string]string{inside.Program: self}
	binary, err := elf.Open(self)
	if err != nil {
		return nil, err
	}
	defer binary.Close()
	section := binary.Section(".interp")
	if section == nil {
		return programs, nil
	}
	name, err := section.Data()
	if err != nil {
		return nil, err
	}
	loader := strings.TrimRight(string(name), "\x00")
	programs[loader] = loader
	mappings, err := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(mappings)) {
		if fields := strings.Fields(line); len(fields) > 5 && fields[1] == "r-xp" {
			if name := libraryName(fields[5]); name != "" {
				programs[path.Join(libraryDir, name)] = fields[5]
			}
		}
	}
	return programs, err
}

// libraryName returns the name by which the loader asks for a file, or nothing if it is no library.
func libraryName(file string) string {
	library, err := elf.Open(file)
	if err != nil {
		return ""
	}
	defer library.Close()
	names, _ := library.DynString(elf.DT_SONAME) // there are none on failure
	return strings.Join(names, "")
}
