//go:build linux && (amd64 || arm64)

// Package jail is the native driver's work inside a box's namespaces: it builds the guest's root,
// confines its commands, and runs the guest agent.
package jail

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/guest/store"
	"github.com/triplane-run/triplane/services/executor/local/rootfs"
)

// How the driver starts the agent.
const (
	// Name is the agent's argv[0].
	Name = "triplane-guest"
	// ConfigVariable holds the Config as JSON.
	ConfigVariable = "TRIPLANE_GUEST"
)

// The agent's descriptors. Those between the channel and the cgroups are open only if there is a gateway.
const (
	channelFD = 3 + iota
	// handoverFD is a socket on which the gateway's listeners are passed out.
	handoverFD
	// These hold the content of the trust stores.
	caFD
	bundleFD
	javaFD
	firstCgroupFD

	// GatewayFiles counts those descriptors.
	GatewayFiles = firstCgroupFD - handoverFD
)

// Capabilities are those that the agent needs in its own user namespace.
var Capabilities = []uintptr{
	unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_SYS_RESOURCE, unix.CAP_DAC_OVERRIDE,
	unix.CAP_SETUID, unix.CAP_SETGID, unix.CAP_SETPCAP,
}

// Config describes one box.
type Config struct {
	Image rootfs.Image
	// Disk and SharedMemory are the sizes of the store and of /dev/shm.
	Disk, SharedMemory int64
	// LeaveRoot is set when the agent starts with root's user id, which its namespace does not map.
	LeaveRoot bool
	// Cgroups counts the descriptors that lead into the commands' cgroup: one folder if Unified, and
	// otherwise the tasks file of each hierarchy.
	Cgroups int
	Unified bool
	// Gateway is set when the guest's traffic is to be caught, and its CA trusted.
	Gateway bool
}

// Run is the agent's main function. It returns when the executor is gone.
func Run() error {
	var config Config
	if err := json.Unmarshal([]byte(os.Getenv(ConfigVariable)), &config); err != nil {
		return fmt.Errorf("read the box's config: %w", err)
	}
	// Root's id, though it has no capability left, still opens root's own folders.
	root, err := gather(config)
	if err != nil {
		return err
	}
	if err := becomeGuest(config.LeaveRoot); err != nil {
		return err
	}
	launcher := newLauncher(config)
	network := make(chan error, 1)
	go func() { network <- setUpNetwork(config.Gateway) }()
	if err := root.makeStore(); err != nil {
		return fmt.Errorf("make the box's disk: %w", err)
	}
	files := store.New(root.store, config.Disk)
	if err := unix.SetNonblock(channelFD, true); err != nil {
		return err
	}
	return guest.Serve(os.NewFile(channelFD, "channel"), guest.Machine{
		Store: files,
		Env:   config.Image.Env,
		Start: launcher.start,
		Show: func(views []guest.View) error {
			return errors.Join(root.enter(files, views), <-launcher.ready, <-network)
		},
	})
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
