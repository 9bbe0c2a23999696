//go:build linux && (amd64 || arm64)

// Package jail is the work of a box's first process, inside the box's namespaces. It builds the guest's
// read-only root, and then either becomes the guest agent or starts a runtime that has one.
package jail

import (
	"errors"
	"fmt"
	"math"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/local/rootfs"
)

// staging is where roots are put together, in the jail's copy of the host's mounts. Any folder would do,
// once all that is needed of it has been gathered.
const staging = "/etc"

// Jail is the first process's hold on its box.
type Jail struct {
	Config
	image, outer *parts
	files        []*os.File
	network      chan error
}

// Main runs a box's first process and exits, if that is what this process was started as. Otherwise it returns.
func Main(name string, run func(*Jail) error) {
	runFirst(name, func(j *Jail) error {
		if err := j.takeTerms(); err != nil {
			return err
		}
		return run(j)
	})
}

// AgentMain is Main for a first process that is itself the guest agent.
func AgentMain(name string) { runFirst(name, (*Jail).serve) }

func runFirst(name string, run func(*Jail) error) {
	if len(os.Args) == 0 || os.Args[0] != name || os.Getpid() != 1 {
		return
	}
	j, err := open()
	if err == nil {
		err = run(j)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// open builds the box's Frame.
func open() (*Jail, error) {
	j := &Jail{network: make(chan error, 1)}
	// This is also the word that the namespace has its ids.
	_, err := hear(&j.Frame)
	if err != nil {
		return nil, fmt.Errorf("read the box's frame: %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, fmt.Errorf("make the mounts private: %w", err)
	}
	// Root's id, though it has no capability left, still opens root's own folders.
	if j.image, err = gather(j.Image); err != nil {
		return nil, err
	}
	if j.outer, err = gather(j.Outer); err != nil {
		return nil, err
	}
	if err := becomeGuest(j.LeaveRoot); err != nil {
		return nil, err
	}
	go func() { j.network <- SetUpNetwork(j.Gateway, handoverFD) }()
	if err := mountTmpfs(staging, "mode=755"); err != nil {
		return nil, err
	}
	j.image.trust = j.Gateway
	return j, j.image.begin(staging + GuestRoot)
}

// takeTerms waits for the box's job, and finishes the guest's root for it.
func (j *Jail) takeTerms() (err error) {
	if j.files, err = hear(&j.Terms); err != nil {
		return fmt.Errorf("read the box's terms: %w", err)
	}
	if err := unix.SetNonblock(channelFD, true); err != nil {
		return err
	}
	return j.image.finish(staging+GuestRoot, mountPoints(j.Guest), j.Trust)
}

// Channel is the stream between the executor and the agent.
func (j *Jail) Channel() *os.File { return os.NewFile(channelFD, "channel") }

// File returns one of the files that the box was launched with.
func (j *Jail) File(i int) *os.File { return j.files[i] }

func (j *Jail) cgroup() Cgroup {
	c := Cgroup{Unified: j.Unified}
	for i := range j.Cgroups {
		c.Files = append(c.Files, firstCgroupFD+i)
	}
	return c
}

// serve makes this process the guest agent. It returns when the executor is gone.
func (j *Jail) serve() error {
	l := newLauncher(j.cgroup())
	// An unpacked image's root is a mount that comes with the terms.
	if l.furnished = j.Image.Tree == ""; l.furnished {
		if err := showKernel(); err != nil {
			return err
		}
	}
	if err := j.takeTerms(); err != nil {
		return err
	}
	return Agent{
		Guest: j.Guest, Root: staging + GuestRoot, Disk: staging + "/disk", InUserNamespace: true,
		File: j.File, Ready: func() error { return <-j.network },
	}.serveWith(l, j.Channel())
}

// becomeGuest takes the guest's identity, and sheds what the agent inherited from the executor.
func becomeGuest(leaveRoot bool) error {
	if leaveRoot {
		err := errors.Join(
			syscall.Setgroups(nil),
			syscall.Setresgid(rootfs.User, rootfs.User, rootfs.User),
			syscall.Setresuid(rootfs.User, rootfs.User, rootfs.User))
		if err != nil {
			return fmt.Errorf("give up root: %w", err)
		}
	}
	unix.Umask(0o022)
	var core unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_CORE, &core); err != nil {
		return err
	}
	// A limit of one byte, unlike zero, also keeps dumps from the host's crash reporter.
	core.Max = min(core.Max, 1)
	core.Cur = core.Max
	err := errors.Join(
		unix.Setrlimit(unix.RLIMIT_CORE, &core),
		unix.CloseRange(channelFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC),
		// Commands share the agent's user id, so this is what closes its memory and descriptors to them.
		unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0),
		unix.Sethostname([]byte(rootfs.Hostname)),
		unix.Setdomainname(nil),
	)
	if err != nil {
		return fmt.Errorf("set up the agent's process: %w", err)
	}
	return nil
}
