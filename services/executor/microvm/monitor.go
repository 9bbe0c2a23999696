//go:build linux && amd64

package microvm

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/local/jail"
	"github.com/triplane-run/triplane/services/executor/microvm/inside"
	"github.com/triplane-run/triplane/services/executor/microvm/relay"
)

// monitor is the jail's first process. It returns why the VM must end, which it does with this process.
func monitor(j *jail.Jail) error {
	v := &vm{jail: j, config: inside.Config{Guest: j.Guest, Gateway: j.Gateway}}
	if err := json.Unmarshal(j.Runtime, &v.settings); err != nil {
		return err
	}
	if err := v.enter(); err != nil {
		return err
	}
	output, guest, err := v.start()
	if err != nil {
		return err
	}
	var said console
	heard, ended := make(chan struct{}), make(chan error, 4)
	go func() {
		defer close(heard)
		if _, err := io.Copy(&said, output); errors.Is(err, errTimerless) { // otherwise it ends with QEMU
			ended <- err
		}
	}()
	go func() { ended <- watchLease(j.File(leaseFile), v.Grace) }()
	go func() { ended <- v.wait() }()
	go func() {
		if err := v.serve(guest); err != nil {
			ended <- err
		}
	}()
	err = <-ended
	_ = unix.Kill(-1, unix.SIGKILL) // all others in the jail, if any are left
	<-heard
	return said.explain(err)
}

// vm is a monitor's programs.
type vm struct {
	settings
	jail   *jail.Jail
	config inside.Config
	// channel stays open here, so that the executor hears of the VM's end only once the reason has been written.
	channel *os.File
	qemu    int
}

func (v *vm) enter() error {
	if v.KVM != "" {
		return bringKVM(v.KVM, v.jail.Enter)
	}
	return v.jail.Enter()
}

// start returns what QEMU and the console say, and the stream to the guest's end of the relay.
func (v *vm) start() (output *os.File, guest net.Conn, err error) {
	output, said, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer said.Close()
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, nil, err
	}
	defer null.Close()

	root, err := v.startVirtiofsd(null)
	if err != nil {
		return nil, nil, fmt.Errorf("start %s: %w", v.Virtiofsd, err)
	}
	defer unix.Close(root)
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	ours, image, initramfs := os.NewFile(uintptr(pair[0]), "relay"), v.jail.File(imageFile), v.jail.File(initramfsFile)
	defer ours.Close()
	defer unix.Close(pair[1])
	defer image.Close()
	defer initramfs.Close()
	v.channel = v.jail.Channel()
	files := []uintptr{
		null.Fd(), said.Fd(), said.Fd(),
		imageFD: image.Fd(), initramfsFD: initramfs.Fd(), channelFD: v.channel.Fd(), relayFD: uintptr(pair[1]), rootFD: uintptr(root),
	}
	if v.qemu, err = v.jail.Start(v.QEMU, v.qemuArguments(v.config.Modules()), &syscall.ProcAttr{Files: files}, false); err != nil {
		return nil, nil, fmt.Errorf("start %s: %w", v.QEMU, err)
	}
	guest, err = net.FileConn(ours)
	return output, guest, err
}

// startVirtiofsd returns a connection to it.
func (v *vm) startVirtiofsd(null *os.File) (int, error) {
	var sockets [2]int
	for i := range sockets {
		var err error
		if sockets[i], err = unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err != nil {
			return 0, err
		}
	}
	listener, conn := sockets[0], sockets[1]
	defer unix.Close(listener)
	// The name belongs to the jail's network, and it accepts one connection.
	address := &unix.SockaddrUnix{Name: "@virtiofsd"}
	// It holds a descriptor for each file that the guest's kernel remembers.
	var files unix.Rlimit
	err := errors.Join(unix.Bind(listener, address), unix.Listen(listener, 1), unix.Connect(conn, address), unix.Getrlimit(unix.RLIMIT_NOFILE, &files))
	if err != nil {
		return 0, err
	}
	attr := &syscall.ProcAttr{Files: []uintptr{null.Fd(), null.Fd(), os.Stderr.Fd(), uintptr(listener)}}
	_, err = v.jail.Start(v.Virtiofsd, v.virtiofsdArguments(files.Max), attr, v.OldVirtiofsd)
	return conn, err
}

// wait returns when either program has ended. virtiofsd ends well only because QEMU has.
func (v *vm) wait() error {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		name := "virtiofsd"
		if pid == v.qemu {
			name = "QEMU"
		}
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return err
		case status.Signaled():
			return fmt.Errorf("the VM's %s was %v", name, status.Signal())
		case status.ExitStatus() != 0:
			return fmt.Errorf("the VM's %s failed with exit code %d", name, status.ExitStatus())
		case pid == v.qemu:
			return errors.New("the VM stopped")
		}
	}
}

// serve is the host's end of the relay. It returns nil if QEMU has gone, of which wait knows more.
func (v *vm) serve(guest net.Conn) error {
	err := errors.Join(guest.SetDeadline(time.Now().Add(v.Silence)), v.config.Send(guest))
	if err == nil {
		err = relay.Serve(guest, dial, v.Silence)
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the VM gave no sign of life for %v", v.Silence)
	case errors.Is(err, relay.ErrProtocol):
		return fmt.Errorf("the VM was stopped: %w", err)
	}
	return nil
}

// dial reaches the trap or nothing, for the jail's network has no way out.
func dial(network string, address netip.AddrPort) (net.Conn, error) {
	dialer := net.Dialer{Timeout: 10 * time.Second, KeepAlive: -1}
	return dialer.Dial(network, address.String())
}
