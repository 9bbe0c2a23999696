//go:build linux

package open

import (
	"os"
	"os/exec"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/e2e/harness"
)

// desk is a terminal, and a person's view of it.
type desk struct {
	t                  *testing.T
	w                  *harness.World
	keyboard, terminal *os.File
	screen             *harness.Process
}

func newDesk(t *testing.T, w *harness.World) desk {
	keyboard, terminal, err := pty.Open()
	require.NoError(t, err)
	t.Cleanup(func() { terminal.Close(); keyboard.Close() })
	recorder := w.Program("cat")
	recorder.Stdin = keyboard
	d := desk{t: t, w: w, keyboard: keyboard, terminal: terminal, screen: w.Launch(recorder)}
	d.resize(31, 97)
	return d
}

func (d desk) resize(rows, columns uint16) {
	require.NoError(d.t, pty.Setsize(d.keyboard, &pty.Winsize{Rows: rows, Cols: columns}))
}

func (d desk) modes() unix.Termios {
	modes, err := unix.IoctlGetTermios(int(d.terminal.Fd()), unix.TCGETS)
	require.NoError(d.t, err)
	return *modes
}

// start returns once the command has taken the terminal over.
func (d desk) start(command *exec.Cmd) *harness.Process {
	command.Stdin, command.Stdout, command.Stderr = d.terminal, d.terminal, d.terminal
	command.SysProcAttr.Setsid, command.SysProcAttr.Setctty = true, true
	command.Env = append(command.Env, "TERM=vt100")
	p := d.w.Launch(command)
	d.w.Eventually("the terminal is raw", func() bool { return d.modes().Lflag&unix.ICANON == 0 })
	return p
}

// says types a line, and waits for something that its echo does not hold.
func (d desk) says(line, answer string) {
	require.NotContains(d.t, line, answer)
	write(d.t, d.keyboard, line+"\r")
	d.screen.Await(answer)
}

func TestAShellHasARealTerminal(t *testing.T) {
	t.Parallel()
	b := open(up(t))
	d := newDesk(t, b.World)
	before := d.modes()
	shell := d.start(b.command("shell"))

	d.says("test -t 0 -a -t 1 && echo $TERM $(stty size)", "vt100 31 97\r\n")
	d.resize(40, 120)
	d.says(`until [ "$(stty size)" != '31 97' ]; do sleep 0.05; done; stty size`, "40 120")
	d.says("sh -c 'echo asleep $((6*7)); exec sleep 800'", "asleep 42")
	write(t, d.keyboard, "\x03")
	d.says("echo woken by $?; kept=yes", "woken by 130")

	write(t, d.keyboard, "~.")
	shell.Wait().Exits(130)
	d.screen.Await("sandbox attach " + b.id + " 1")
	assert.Equal(t, before, d.modes())

	again := d.start(b.command("attach", "1", "-i"))
	d.says("echo $kept | tee note", "yes\r\n")
	write(t, d.keyboard, "exit 9\r")
	again.Wait().Exits(9)
	assert.Equal(t, before, d.modes())
	assert.Equal(t, "yes\n", b.sh("cat note").OK())

	// A window that is closed hangs the shell up, even one that misses the signal.
	for _, line := range []string{"echo here $((7*7))", "trap '' HUP; echo here $((7*7))"} {
		d := newDesk(t, b.World)
		last := d.start(b.command("shell"))
		d.says("PS1=ready$((2*2)); "+line, "here 49")
		d.screen.Await("ready4")
		d.screen.Kill()
		require.NoError(t, d.keyboard.Close())
		last.HangUp()
		b.Eventually("the shell has ended", func() bool { return b.do("ps", "--json").OK() == "[]\n" })
	}
}
