//go:build linux && (amd64 || arm64)

package jail

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/local/programs"
	"github.com/triplane-run/triplane/services/executor/local/seccomp"
)

// Cgroup leads into the cgroup that has the box's limits.
type Cgroup struct {
	// Files is its folder if Unified, and otherwise the tasks file of each hierarchy.
	Files   []int
	Unified bool
}

// join is how a v1 cgroup is entered: by the thread that will start programs.
func (c Cgroup) join() error {
	if c.Unified {
		return nil
	}
	for _, tasks := range c.Files {
		// A thread that moves itself skips a lock that costs a process some ten milliseconds.
		if _, err := unix.Write(tasks, []byte("0")); err != nil {
			return fmt.Errorf("join the cgroup: %w", err)
		}
	}
	return nil
}

// enter is how a v2 cgroup is entered: by each program as it starts.
func (c Cgroup) enter(attr *syscall.ProcAttr) *syscall.ProcAttr {
	attr.Sys = cmp.Or(attr.Sys, &syscall.SysProcAttr{})
	if c.Unified {
		attr.Sys.UseCgroupFD, attr.Sys.CgroupFD = true, c.Files[0]
	}
	return attr
}

// launcher starts a guest's commands, confined.
type launcher struct {
	Guest
	cgroup Cgroup
	thread *thread
	// furnished is set if the root has its devices and /proc already.
	furnished bool
	// granted is what the thread has been restricted to, if it has.
	granted []FileID
}

// newLauncher begins to confine a thread, from which a box with a list of commands starts none.
func newLauncher(cgroup Cgroup) *launcher {
	return &launcher{cgroup: cgroup, thread: newThread(func() error { return errors.Join(confine(cgroup, false), cgroup.join()) })}
}

// furnish shows commands the kernel that they share with the agent.
func (l *launcher) furnish() error {
	if l.furnished {
		return l.thread.ready()
	}
	return errors.Join(showKernel(), l.thread.ready())
}

func showKernel() error { return errors.Join(attachDevices(), makeProc()) }

func attachDevices() error {
	var devices mounts
	if err := devices.addDevices(); err != nil {
		return err
	}
	return devices.attach()
}

func (l *launcher) start(program string, argv []string, shell bool, attr *syscall.ProcAttr) (int, error) {
	attr.Sys = cmp.Or(attr.Sys, &syscall.SysProcAttr{})
	attr.Sys.Setsid, attr.Sys.Cloneflags = true, unix.CLONE_NEWCGROUP
	if len(l.Commands) == 0 {
		return l.thread.start(program, argv, l.cgroup.enter(attr))
	}
	// A thread's rules can only narrow, and an earlier command may have installed a listed program.
	allowed := programs.Find(l.Commands, l.Env["PATH"], shell)
	if files := Identify(allowed); l.granted == nil || !slices.Equal(files, l.granted) {
		l.thread.end()
		l.granted, l.thread = files, newThread(func() error {
			return errors.Join(confine(l.cgroup, true), programs.Restrict(allowed), l.cgroup.join())
		})
	}
	if err := l.thread.ready(); err != nil {
		l.granted = nil
		return 0, errors.New(err.Error()) // its errno would pass for the command's own fault
	}
	pid, err := l.thread.start(program, argv, l.cgroup.enter(attr))
	return pid, programs.Explain(err, program)
}

func confine(cgroup Cgroup, listed bool) error {
	if err := dropCapabilities(); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	return seccomp.Install(seccomp.Options{Clone3: cgroup.Unified, NoMemfd: listed})
}

// dropCapabilities leaves nothing that survives an exec. The thread keeps the one capability that
// makes a cgroup namespace, which also puts it out of its commands' reach.
func dropCapabilities() error {
	for capability := uintptr(0); ; capability++ {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			break // past the last that this kernel has
		} else if err != nil {
			return err
		}
	}
	// An empty inheritable set empties the ambient one.
	sets := [2]unix.CapUserData{{Effective: 1 << unix.CAP_SYS_ADMIN, Permitted: 1 << unix.CAP_SYS_ADMIN}}
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
}
