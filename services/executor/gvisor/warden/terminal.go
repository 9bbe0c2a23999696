//go:build linux && (amd64 || arm64)

package warden

import (
	"context"
	"encoding/binary"
	"math"
	"slices"
	"time"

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
	command    *command
	console    *guest.Console
	withinLine bool
}

func (t *terminal) signalJob(signal unix.Signal) {
	t.command.host.do(func() { _ = unix.Kill(-t.command.foreground, signal) }) // it may have just ended
}

func (t *terminal) Resize(ctx context.Context, size sandbox.Window) error {
	defer t.signalJob(unix.SIGWINCH)
	return t.Process.Resize(ctx, size)
}

// Write keeps the keys that it acts on from the kernel, so that a newer one does not act again.
func (t *terminal) Write(keys []byte) (written int, err error) {
	modes, err := t.console.Modes()
	if err != nil {
		return 0, sandbox.ErrNoInput
	}
	for written < len(keys) && err == nil {
		rest, n := keys[written:], 1
		at := slices.IndexFunc(rest, func(key byte) bool { return signalOf(modes, key) != 0 || t.endsRead(modes, key) })
		switch {
		case at > 0:
			n, err = t.pass(rest[:at])
		case at < 0:
			n, err = t.pass(rest)
		case signalOf(modes, rest[0]) != 0:
			t.signalJob(signalOf(modes, rest[0]))
		case t.withinLine:
			n, err = t.Process.Write(rest[:1])
			t.withinLine = false
		default:
			t.endRead(rest[0], 2*time.Second) // a Ctrl-C may be waiting behind it
		}
		written += n
	}
	return written, err
}

func (t *terminal) pass(keys []byte) (int, error) {
	last := keys[len(keys)-1]
	t.withinLine = last != '\n' && last != '\r'
	return t.Process.Write(keys)
}

func (t *terminal) Close() error {
	modes, err := t.console.Modes()
	if err != nil || !t.endsRead(modes, modes.Cc[unix.VEOF]) {
		return t.Process.Close()
	}
	if t.withinLine {
		_, _ = t.Process.Write(modes.Cc[unix.VEOF : unix.VEOF+1]) // the command may have ended
	}
	t.endRead(modes.Cc[unix.VEOF], math.MaxInt64)
	return nil
}

func (t *terminal) endsRead(modes *unix.Termios, key byte) bool {
	return t.command.host.old && modes.Lflag&unix.ICANON != 0 && key != 0 && key == modes.Cc[unix.VEOF]
}

func signalOf(modes *unix.Termios, key byte) unix.Signal {
	switch {
	case modes.Lflag&unix.ISIG == 0, key == 0: // which turns a key off
		return 0
	case key == modes.Cc[unix.VINTR]:
		return unix.SIGINT
	case key == modes.Cc[unix.VQUIT]:
		return unix.SIGQUIT
	case key == modes.Cc[unix.VSUSP]:
		return unix.SIGTSTP
	}
	return 0
}
