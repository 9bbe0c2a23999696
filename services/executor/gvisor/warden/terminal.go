//go:build linux && (amd64 || arm64)

package warden

import (
	"context"
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/local/seccomp"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// A terminal in old releases of gVisor, Debian 12's among them, sends no signal for Ctrl-C or a new size. Nor will
// it tell the warden which job to send one to. So the warden sends them, to the job that it last saw chosen.

// choosingJob is the call with which a shell gives a job the terminal.
var choosingJob = seccomp.Watch{Call: unix.SYS_IOCTL, Arg: 1, Value: unix.TIOCSPGRP}

// notice looks at the call at which one of the command's threads has stopped.
func (c *command) notice(thread int) {
	var call registers
	if c.foreground == 0 || unix.PtraceGetRegs(thread, &call.PtraceRegs) != nil || call.number() != choosingJob.Call || uint32(*call.arg(1)) != choosingJob.Value {
		return
	}
	var group [4]byte
	session, _ := unix.Getsid(thread)
	if _, err := unix.PtracePeekData(thread, uintptr(*call.arg(2)), group[:]); err == nil && session == c.session {
		// The signal goes to minus this, and -1 would be everyone.
		if chosen := int32(binary.NativeEndian.Uint32(group[:])); chosen > 1 {
			c.foreground = int(chosen)
		}
	}
}

// terminal is a process whose keys and size raise signals.
type terminal struct {
	sandbox.Process
	command *command
	console *guest.Console
}

func (t *terminal) signalJob(signal unix.Signal) {
	t.command.host.do(func() { _ = unix.Kill(-t.command.foreground, signal) }) // it may have just ended
}

func (t *terminal) Resize(ctx context.Context, size sandbox.Window) error {
	defer t.signalJob(unix.SIGWINCH)
	return t.Process.Resize(ctx, size)
}

// Write keeps those keys from the kernel, so that a newer one does not send the signal again.
func (t *terminal) Write(keys []byte) (written int, err error) {
	signals := map[byte]unix.Signal{}
	if modes, err := t.console.Modes(); err == nil && modes.Lflag&unix.ISIG != 0 {
		signals[modes.Cc[unix.VINTR]], signals[modes.Cc[unix.VQUIT]], signals[modes.Cc[unix.VSUSP]] = unix.SIGINT, unix.SIGQUIT, unix.SIGTSTP
		delete(signals, 0) // a key that is turned off
	}
	for written < len(keys) && err == nil {
		rest, n := keys[written:], 1
		switch at := slices.IndexFunc(rest, func(key byte) bool { return signals[key] != 0 }); {
		case at < 0:
			n, err = t.Process.Write(rest)
		case at > 0:
			n, err = t.Process.Write(rest[:at])
		default:
			t.signalJob(signals[rest[0]])
		}
		written += n
	}
	return written, err
}
