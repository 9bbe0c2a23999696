//go:build linux && amd64

package inside

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/local/cgroup"
	"github.com/triplane-run/triplane/services/executor/local/jail"
	"github.com/triplane-run/triplane/services/executor/local/rootfs"
	"github.com/triplane-run/triplane/services/executor/local/trap"
	"github.com/triplane-run/triplane/services/executor/microvm/relay"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Config describes a box to its VM.
type Config struct {
	Guest jail.Guest
	// Gateway is set when the guest's traffic is to be caught and relayed.
	Gateway bool
}

// Send writes the config as the agent reads it, with not a byte after it.
func (c Config) Send(w io.Writer) error {
	text, err := json.Marshal(c)
	if err == nil {
		_, err = w.Write(text)
	}
	return err
}

// Modules lists those that the box needs. Each takes time to load.
func (c Config) Modules() []string {
	modules := []string{"virtio_mmio", "virtio_console", "virtiofs", "virtio_balloon"}
	if c.Gateway {
		modules = append(modules, "nf_tables", "nft_chain_nat", "nft_nat")
	}
	if slices.ContainsFunc(c.Guest.Views, func(v guest.View) bool { return v.Overlay }) {
		modules = append(modules, "overlay")
	}
	return modules
}

// pulse is how often a guest tells the monitor that it lives.
const pulse = 5 * time.Second

// serve answers the executor until it is gone.
func serve() error {
	// Commands share the agent's user id, so this is what closes its memory and descriptors to them.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	monitor, err := openPort(RelayPort)
	if err != nil {
		return err
	}
	// The monitor says no more until it is spoken to, so the decoder takes nothing of the relay's.
	var config Config
	if err := json.NewDecoder(monitor).Decode(&config); err != nil {
		return fmt.Errorf("read the box's config: %w", err)
	}
	host := relay.NewGuest(monitor)
	go keepInTouch(host)

	settle, err := setUpNetwork(config.Gateway, host)
	if err != nil {
		return err
	}
	group, commands, err := limit(config.Guest.Resources)
	if err != nil {
		return fmt.Errorf("set the box's limits: %w", err)
	}
	defer commands.Close()
	channel, err := openPort(ChannelPort)
	if err != nil {
		return err
	}
	memory := int64(config.Guest.Resources.Memory)
	return jail.Agent{
		Guest: config.Guest, Root: imageDir, Disk: "/disk",
		Cgroup: jail.Cgroup{Unified: true, Files: []int{int(commands.Fd())}},
		Ready:  func() error { return nil },
		Settle: settle,
		Watch:  func() func(*sandbox.Result) { return endThrashing(group, memory, group.Watch()) },
		Measure: func() func(*sandbox.Result) {
			finish := endThrashing(group, memory, group.Measure())
			return func(result *sandbox.Result) {
				finish(result)
				settle()
			}
		},
	}.Serve(channel)
}

// openPort waits for a serial port. The driver hears of it, and then of its other end, some time after it is
// loaded, and until both a read would find the stream at an end. The monitor bounds the wait.
func openPort(number int) (*os.File, error) {
	const breather = time.Millisecond
	var names []string
	for ; len(names) == 0; time.Sleep(breather) {
		names, _ = filepath.Glob(fmt.Sprint("/dev/vport*p", number)) // the pattern is valid
	}
	fd, err := unix.Open(names[0], unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", names[0], err)
	}
	for hangUp := []unix.PollFd{{Fd: int32(fd)}}; ; time.Sleep(breather) {
		if n, err := unix.Poll(hangUp, 0); n == 0 && err == nil {
			return os.NewFile(uintptr(fd), names[0]), nil
		}
	}
}

// keepInTouch also keeps the clock, which would fall behind while the host sleeps.
func keepInTouch(host *relay.Guest) {
	const tolerance = time.Second
	for ; ; time.Sleep(pulse) {
		asked := time.Now()
		now, err := host.Ping()
		if err != nil {
			return
		}
		if time.Since(asked) < tolerance/2 && time.Until(now).Abs() > tolerance {
			_ = unix.ClockSettime(unix.CLOCK_REALTIME, new(unix.NsecToTimespec(now.UnixNano()))) // the next pulse tries again
		}
	}
}

// setUpNetwork returns what must follow each command, for the host to have all that it sent.
func setUpNetwork(gateway bool, host *relay.Guest) (settle func(), err error) {
	if !gateway {
		return func() {}, jail.SetUpNetwork(false, -1)
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(pair[1])
	if err := jail.SetUpNetwork(true, pair[0]); err != nil {
		return nil, err
	}
	caught, err := trap.Serve(pair[1], host)
	if err != nil {
		return nil, err
	}
	// The relay is done with a connection once it has told the host, so the trap need never give up.
	return func() { host.Settle(func() { caught.SettleWithin(time.Hour) }) }, nil
}

// limit makes the commands' cgroup, and opens it.
func limit(resources contract.Resources) (*cgroup.Group, *os.File, error) {
	// The agent will leave this root, and then only a descriptor leads to the cgroups.
	top, err := unix.Open(cgroupsDir, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	group := cgroup.At(fmt.Sprint("/proc/self/fd/", top)).Plan("box")
	if err := errors.Join(group.Create(rootfs.User), group.Limit(resources)); err != nil {
		return nil, nil, err
	}
	unused, commands, err := group.Open()
	if err != nil {
		return nil, nil, err
	}
	return group, commands[0], unused.Close()
}
