//go:build linux && (amd64 || arm64)

package jail

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/local/seccomp"
)

// GuestRoot is where a runtime finds the guest's root: read-only, with a folder at each place that a view needs.
const GuestRoot = "/guest"

// Enter leaves the host's root for the Outer one, in which a runtime can be started. That also has GuestRoot,
// the usual devices, /proc, and a small /tmp.
func (j *Jail) Enter() error {
	const root = staging + "/outer"
	if err := j.outer.begin(root); err != nil {
		return err
	}
	if err := j.outer.finish(root, []string{GuestRoot, "/tmp"}, nil); err != nil {
		return err
	}
	var mounts mounts
	for _, bind := range j.Outer.Binds {
		// A program may be kept where the new /tmp would cover it.
		if layer.Within(bind.Target, "/tmp") {
			if err := mounts.add(root+bind.Target, bind.Target, readOnly); err != nil {
				return err
			}
		}
	}
	if err := errors.Join(mounts.add(staging+GuestRoot, GuestRoot, readOnly), mounts.addDevices(), unix.Chdir(root)); err != nil {
		return err
	}
	if err := errors.Join(mountTmpfs("tmp", "mode=1777,size=16m"), mounts.attach(), mountProc("")); err != nil {
		return fmt.Errorf("make the runtime's root: %w", err)
	}
	return errors.Join(pivot(), <-j.network)
}

// Start starts a runtime's program under the box's limits, with only the system calls that a native guest has,
// and no capability. One that makes a sandbox of its own gets what that takes, and must give it up itself.
func (j *Jail) Start(program string, argv []string, attr *syscall.ProcAttr, ownSandbox bool) (pid int, err error) {
	// The setting belongs to the jail's user namespace. In a new one a program would have every capability again.
	if err := os.WriteFile("/proc/sys/user/max_user_namespaces", []byte("0"), 0); err != nil {
		return 0, err
	}
	cgroup := j.cgroup()
	thread := newThread(func() error {
		if ownSandbox {
			return errors.Join(seccomp.Install(seccomp.Options{Clone3: cgroup.Unified, Mounts: true}), cgroup.join())
		}
		return errors.Join(confine(cgroup, false), cgroup.join())
	})
	return thread.start(program, argv, cgroup.enter(attr))
}
