//go:build linux

// Package disktest gives a test a small disk that it can fill.
package disktest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// outerVariable tells a test that it is the second run, and names the mount namespace of the first.
const outerVariable = "TRIPLANE_TEST_OUTER_MOUNTS"

// Disk is the folder of a tmpfs.
type Disk string

// Run runs a top-level test again, in a process with its own mount namespace, and there calls test.
func Run(t *testing.T, size int, test func(Disk)) {
	t.Helper()
	mounts, err := os.Readlink("/proc/self/ns/mnt")
	require.NoError(t, err)
	if outer := os.Getenv(outerVariable); outer == "" || outer == mounts {
		runAgain(t, mounts)
		return
	}
	dir := t.TempDir()
	require.NoError(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=%d,mode=700", size)))
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	test(Disk(dir))
}

func runAgain(t *testing.T, mounts string) {
	t.Helper()
	again := exec.Command("/proc/self/exe", slices.Concat(os.Args[1:], []string{
		"-test.run=^" + t.Name() + "$", "-test.count=1", "-test.testlogfile=", "-test.coverprofile=",
	})...)
	again.Env = append(os.Environ(), outerVariable+"="+mounts)
	again.Stdout, again.Stderr = t.Output(), t.Output()
	// With this flag Go also makes every mount private, so a new one does not spread to the machine.
	again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	if attr := again.SysProcAttr; os.Getuid() != 0 {
		attr.Cloneflags = syscall.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
	require.NoError(t, again.Run())
}

// Fill takes all the room on the disk, and whatever others give up, until free is called.
func (d Disk) Fill(t testing.TB) (free func()) {
	t.Helper()
	filler, err := os.Create(filepath.Join(string(d), "filler"))
	require.NoError(t, err)
	chunk := make([]byte, 1<<20)
	take := func() (err error) {
		for err == nil {
			_, err = filler.Write(chunk)
		}
		return err
	}
	require.ErrorIs(t, take(), syscall.ENOSPC)

	freed := make(chan struct{})
	var taking sync.WaitGroup
	taking.Go(func() {
		for {
			select {
			case <-freed:
				return
			case <-time.After(10 * time.Millisecond):
				assert.ErrorIs(t, take(), syscall.ENOSPC)
			}
		}
	})
	free = sync.OnceFunc(func() {
		close(freed)
		taking.Wait()
		assert.NoError(t, filler.Close())
		assert.NoError(t, os.Remove(filler.Name()))
	})
	t.Cleanup(free)
	return free
}
