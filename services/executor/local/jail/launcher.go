//go:build linux && (amd64 || arm64)

package jail

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/local/seccomp"
)

// launcher starts commands from one thread that it has confined. They inherit the confinement, with no
// helper program in between, and the agent's other threads stay free of it.
type launcher struct {
	config Config
	// ready yields the outcome of confining the thread, once.
	ready chan error
	work  chan func()
}

func newLauncher(config Config) *launcher {
	l := &launcher{config: config, ready: make(chan error, 1), work: make(chan func())}
	go l.serve()
	return l
}

func (l *launcher) serve() {
	runtime.LockOSThread()
	if unix.Gettid() == unix.Getpid() {
		// The first thread's cgroup pays for the whole agent's memory, so it must stay outside. Holding
		// it here sends the next try to another.
		go l.serve()
		select {}
	}
	err := l.confineThread()
	l.ready <- err
	if err != nil {
		return
	}
	for work := range l.work {
		work()
	}
}

func (l *launcher) start(program string, argv []string, attr *syscall.ProcAttr) (pid int, err error) {
	attr.Sys = &syscall.SysProcAttr{
		Setsid: true, Cloneflags: unix.CLONE_NEWCGROUP,
		UseCgroupFD: l.config.Unified, CgroupFD: firstCgroupFD,
	}
	done := make(chan struct{})
	l.work <- func() {
		defer close(done)
		pid, err = syscall.ForkExec(program, argv, attr)
	}
	<-done
	return pid, err
}

func (l *launcher) confineThread() error {
	if err := dropCapabilities(); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	if err := seccomp.Install(l.config.Unified); err != nil || l.config.Unified {
		return err
	}
	for i := range l.config.Cgroups {
		// A thread that moves itself skips a lock that costs a process some ten milliseconds.
		if _, err := unix.Write(firstCgroupFD+i, []byte("0")); err != nil {
			return fmt.Errorf("join the cgroup: %w", err)
		}
	}
	return nil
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
