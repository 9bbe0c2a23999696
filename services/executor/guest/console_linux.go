package guest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Console is a command's standard input, output and error: three pipes, or one terminal.
type Console struct {
	// Files are the command's ends.
	Files []uintptr
	// input is nil if the command takes none. A terminal's master is both it and the only one of outputs.
	input    *os.File
	outputs  []*os.File
	terminal bool
}

// NewConsole returns a console that must be closed, or given to Attend.
func NewConsole(program Program) (c *Console, err error) {
	c = &Console{terminal: program.Terminal != nil}
	if c.terminal {
		err = c.openTerminal(*program.Terminal)
	} else {
		err = c.openPipes(program.Input)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Console) openPipes(input bool) (err error) {
	const readEnd, writeEnd = 0, 1
	if input {
		c.input, err = c.pipe(writeEnd)
	} else {
		_, err = c.open(os.DevNull, unix.O_RDONLY)
	}
	for err == nil && len(c.outputs) < 2 {
		var output *os.File
		output, err = c.pipe(readEnd)
		c.outputs = append(c.outputs, output)
	}
	return err
}

// pipe gives the command one end, and returns the other. Only ours is made not to block.
func (c *Console) pipe(ours int) (*os.File, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	c.Files = append(c.Files, uintptr(ends[1-ours]))
	err := unix.SetNonblock(ends[ours], true)
	return os.NewFile(uintptr(ends[ours]), "pipe"), err
}

func (c *Console) open(name string, flags int) (uintptr, error) {
	fd, err := unix.Open(name, flags|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("open %s: %w", name, err)
	}
	c.Files = append(c.Files, uintptr(fd))
	return uintptr(fd), nil
}

func (c *Console) openTerminal(size sandbox.Window) error {
	master, err := unix.Open("/dev/pts/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open a terminal: %w", err)
	}
	c.input = os.NewFile(uintptr(master), "terminal")
	c.outputs = []*os.File{c.input}
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err = errors.Join(err, unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0), c.resize(size)); err != nil {
		return fmt.Errorf("set up a terminal: %w", err)
	}
	theirs, err := c.open("/dev/pts/"+strconv.Itoa(int(number)), unix.O_RDWR)
	if err == nil {
		c.Files = append(c.Files, theirs, theirs)
	}
	return err
}

// release closes our copies of the command's ends.
func (c *Console) release() {
	for i, fd := range c.Files {
		if i == 0 || fd != c.Files[0] {
			unix.Close(int(fd))
		}
	}
	c.Files = nil
}

// Close is for a console whose command did not start.
func (c *Console) Close() {
	c.release()
	for _, file := range append(c.outputs, c.input) {
		file.Close()
	}
}

func (c *Console) resize(size sandbox.Window) error {
	return control(c.input, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
	})
}

// Modes returns those of a terminal.
func (c *Console) Modes() (modes *unix.Termios, err error) {
	err = control(c.input, func(fd int) (err error) {
		modes, err = unix.IoctlGetTermios(fd, unix.TCGETS)
		return err
	})
	return modes, err
}

// endInput closes the pipe, or types Ctrl-D. Within a line that only sends the line, so it takes a second one.
func (c *Console) endInput(withinLine bool) {
	if !c.terminal {
		c.input.Close()
		return
	}
	keys := "\x04"
	if modes, err := c.Modes(); err == nil && withinLine && modes.Lflag&unix.ICANON != 0 {
		keys += keys
	}
	_, _ = c.input.WriteString(keys) // the command may have ended
}

// control lends out a descriptor, without making it block as Fd would.
func control(file *os.File, use func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var outcome error
	err = raw.Control(func(fd uintptr) { outcome = use(int(fd)) })
	return errors.Join(err, outcome)
}

var buffers = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// relay copies the outputs. Calling finish, once the command has ended, waits for what it had written by then.
func (c *Console) relay(writers ...io.Writer) (finish func()) {
	var copying sync.WaitGroup
	drained := make([]bool, len(c.outputs))
	for i, output := range c.outputs {
		copying.Go(func() { drained[i] = c.copyOutput(&sink{to: writers[i]}, output) })
	}
	return func() {
		if c.input != nil {
			_ = c.input.SetWriteDeadline(time.Now())
		}
		for _, output := range c.outputs {
			_ = output.SetReadDeadline(time.Now())
		}
		if !c.terminal {
			c.input.Close()
		}
		copying.Wait()
		for i, output := range c.outputs {
			if drained[i] {
				output.Close()
			} else {
				go discard(output)
			}
		}
	}
}

// copyOutput reports whether nothing is left that could write more.
func (c *Console) copyOutput(to io.Writer, output *os.File) (drained bool) {
	buffer, _ := buffers.Get().(*[chunkSize]byte)
	defer buffers.Put(buffer)
	for {
		n, err := output.Read(buffer[:])
		_, _ = to.Write(buffer[:n]) // a caller that has gone kills the command
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		} else if err != nil {
			return true
		}
	}
	// What the command left running may write for ever, so take no more than was waiting at its end.
	_ = control(output, func(fd int) error {
		left := 256 << 10 // a terminal cannot tell, and holds less
		if !c.terminal {
			left, _ = unix.IoctlGetInt(fd, unix.TIOCINQ)
		}
		for left > 0 {
			n, err := unix.Read(fd, buffer[:min(left, len(buffer))])
			if errors.Is(err, unix.EINTR) {
				continue
			} else if n <= 0 {
				break
			}
			_, _ = to.Write(buffer[:n])
			left -= n
		}
		return nil
	})
	return false
}

// discard keeps what a command left running from blocking on its output, or dying of SIGPIPE.
func discard(output *os.File) {
	defer output.Close()
	_ = output.SetReadDeadline(time.Time{})
	_, _ = io.Copy(io.Discard, output)
}
