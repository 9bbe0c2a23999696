//go:build linux && (amd64 || arm64)

package warden

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// In the releases that need stat mended, Ctrl-D at the start of a line does not end a read either. So the warden
// interrupts the job until it finds a thread waiting to read the terminal, and answers that call itself.

// endRead returns once a read has been ended, there is no longer a need, or patience has run out.
func (t *terminal) endRead(key byte, patience time.Duration) {
	c := t.command
	defer c.host.do(func() { c.owesEnd = false })
	c.host.do(func() { c.owesEnd = true })
	for pause, limit := 10*time.Millisecond, time.Now().Add(patience); time.Now().Before(limit); pause = min(2*pause, time.Second) {
		owed := false
		c.host.do(func() {
			if owed = c.owesEnd && c.host.running[c.pid] == c; owed {
				c.interruptJob()
			}
		})
		modes, err := t.console.Modes()
		if !owed || err != nil {
			return
		}
		if modes.Lflag&unix.ICANON == 0 {
			_, _ = t.Process.Write([]byte{key}) // a line editor has taken over, and knows the key
			return
		}
		time.Sleep(pause)
	}
}

func (c *command) interruptJob() {
	for thread, owner := range c.host.owners {
		if group, _ := unix.Getpgid(thread); owner == c && group == c.foreground {
			_ = unix.PtraceInterrupt(thread) // it may have just ended
		}
	}
}

// payEnd looks at a thread that has been interrupted.
func (c *command) payEnd(thread int) {
	const toBeRestarted = unix.Errno(512)
	var call registers
	if !c.owesEnd || unix.PtraceGetRegs(thread, &call.PtraceRegs) != nil || unix.Errno(-*call.result()) != toBeRestarted {
		return
	}
	if number := call.number(); number != unix.SYS_READ && number != unix.SYS_READV || !emptyTerminal(fmt.Sprint("/proc/", thread, "/fd/", int32(*call.arg(0)))) {
		return
	}
	*call.result() = 0
	c.owesEnd = unix.PtraceSetRegs(thread, &call.PtraceRegs) != nil
}

// emptyTerminal reports whether a link leads to a terminal with no input waiting, which would have to come first.
func emptyTerminal(link string) bool {
	if target, _ := os.Readlink(link); !strings.HasPrefix(target, "/dev/pts/") {
		return false
	}
	fd, err := unix.Open(link, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	waiting, err := unix.IoctlGetUint32(fd, unix.TIOCINQ)
	return err == nil && waiting == 0
}
