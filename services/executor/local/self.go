//go:build linux && (amd64 || arm64)

package local

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
)

// running is this process's program, whatever has become of its file.
const running = "/proc/self/exe"

// Self returns a function that finds a file of this very program, which a guest's user can run. That is a copy
// in the machine's folder if the program's own file is private, or has been replaced since it started.
func (m *Machine) Self() func() (string, error) {
	var copying sync.Mutex
	var copied bool
	return func() (string, error) {
		if file, err := os.Readlink(running); err == nil && isPublicSelf(file) {
			return file, nil
		}
		copying.Lock()
		defer copying.Unlock()
		file, err := filepath.Abs(filepath.Join(m.dir, "program"))
		if err == nil && !copied {
			err = copySelf(file)
		}
		if copied = err == nil; !copied {
			return "", fmt.Errorf("copy this program for the guest: %w", err)
		}
		return file, nil
	}
}

func isPublicSelf(file string) bool {
	const anyoneRuns = 0o555
	self, _ := os.Stat(running)
	info, err := os.Stat(file)
	return err == nil && os.SameFile(self, info) && info.Mode()&anyoneRuns == anyoneRuns
}

func copySelf(file string) error {
	from, err := os.Open(running)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.Create(file)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Chmod(0o755), to.Close())
}
