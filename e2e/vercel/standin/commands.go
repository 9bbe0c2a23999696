//go:build linux

package standin

import (
	"errors"
	"net/http"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/triplane-run/triplane/e2e/vercel/standin/vm"
)

type command struct {
	id      string
	guest   *guest
	process *vm.Process
	log     *journal
	// ended is closed once final is set. It stays open if the VM ends first.
	ended        chan struct{}
	begun, final commandView

	// input is held for the whole of a write.
	input   sync.Mutex
	piped   bool
	written int64
}

type commandView struct {
	ID         string   `json:"id"`
	Name       string   `json:"name"`
	Args       []string `json:"args"`
	Cwd        string   `json:"cwd"`
	SessionID  string   `json:"sessionId"`
	StartedAt  int64    `json:"startedAt"`
	ExitCode   *int     `json:"exitCode"`
	DurationMs *int64   `json:"durationMs,omitempty"`
}

func (cmd *command) view() *commandView {
	select {
	case <-cmd.ended:
		return &cmd.final
	default:
		return &cmd.begun
	}
}

func (s *Server) run(c *call, g *guest) (*reply, error) {
	var in struct {
		Command     string            `json:"command"`
		Args        []string          `json:"args"`
		Cwd         string            `json:"cwd"`
		Env         map[string]string `json:"env"`
		Sudo        bool              `json:"sudo"`
		Timeout     *int64            `json:"timeout"`
		AttachStdin bool              `json:"attachStdin"`
		Wait        bool              `json:"wait"`
		Logs        bool              `json:"logs"`
	}
	switch err := c.decode(&in); {
	case err != nil:
		return nil, err
	case in.Command == "":
		return nil, badRequest("Invalid request: missing required property `command`")
	case in.Timeout != nil && (*in.Timeout < 100 || *in.Timeout > 5*hour):
		return nil, badRequest("Invalid request: `timeout` must be from 100 to %d", 5*hour)
	}
	s.mu.Lock()
	view := commandView{ID: s.newID("cmd"), Name: in.Command, Args: append([]string{}, in.Args...), Cwd: g.resolve(in.Cwd), SessionID: g.id, StartedAt: s.now()}
	s.mu.Unlock()

	cmd := &command{id: view.ID, guest: g, log: newJournal(), ended: make(chan struct{}), begun: view, piped: in.AttachStdin}
	stdout, stderr := &text{log: cmd.log, stream: "stdout"}, &text{log: cmd.log, stream: "stderr"}
	var err error
	cmd.process, err = g.start(vm.Command{Argv: append([]string{in.Command}, in.Args...), Dir: view.Cwd, Env: in.Env, Root: in.Sudo}, stdout, stderr)
	if err != nil {
		return nil, err
	}
	if !in.AttachStdin {
		cmd.process.Stdin.Close()
	}
	go cmd.watch(in.Timeout, stdout, stderr)
	g.mu.Lock()
	g.started = append(g.started, cmd)
	g.mu.Unlock()

	if !in.Wait {
		return &reply{Command: &cmd.begun}, nil
	}
	if out := c.stream(); out.send(reply{Command: &cmd.begun}) && out.follow(cmd, in.Logs) {
		out.send(reply{Command: &cmd.final})
	}
	return nil, nil
}

func (cmd *command) watch(timeout *int64, outputs ...*text) {
	began := time.Now()
	if timeout != nil {
		defer time.AfterFunc(time.Duration(*timeout)*time.Millisecond, func() { cmd.process.Signal(syscall.SIGKILL) }).Stop()
	}
	exitCode, err := cmd.process.Wait()
	defer cmd.process.Stdin.Close()
	if err != nil {
		return
	}
	for _, output := range outputs {
		output.flush()
	}
	cmd.final = cmd.begun
	cmd.final.ExitCode, cmd.final.DurationMs = &exitCode, new(time.Since(began).Milliseconds())
	close(cmd.ended)
}

func listCommands(_ *call, g *guest) (*reply, error) {
	all := []commandView{}
	for _, cmd := range slices.Backward(g.commands()) {
		all = append(all, *cmd.view())
	}
	return &reply{Commands: all}, nil
}

func getCommand(c *call, cmd *command) (*reply, error) {
	if c.Query.Get("wait") == "true" {
		select {
		case <-cmd.ended:
		case <-cmd.guest.over:
			return nil, errStopped
		case <-c.r.Context().Done():
			hangUp()
		}
	}
	return &reply{Command: cmd.view()}, nil
}

func logs(c *call, cmd *command) (*reply, error) {
	c.stream().follow(cmd, true)
	return nil, nil
}

func kill(c *call, cmd *command) (*reply, error) {
	var in struct {
		Signal syscall.Signal `json:"signal"`
	}
	if err := c.decode(&in); err != nil {
		return nil, err
	}
	if in.Signal < 1 || in.Signal > 64 {
		return nil, badRequest("Invalid request: `signal` must be a signal's number")
	}
	view := cmd.view()
	cmd.process.Signal(in.Signal)
	return &reply{Command: view}, nil
}

// stdinPatience is how long a write waits for a command that does not read.
const stdinPatience = 10 * time.Second

var errNoStdin = refuse(http.StatusBadRequest, "command_stdin_unavailable", "The command takes no input")

// stdin skips what an offset shows to have been written already.
func stdin(c *call, cmd *command) (*reply, error) {
	var in struct {
		Data   []byte `json:"data"`
		Offset *int64 `json:"offset"`
		Close  bool   `json:"close"`
	}
	if err := c.decode(&in); err != nil {
		return nil, err
	}
	cmd.input.Lock()
	defer cmd.input.Unlock()
	offset := cmd.written
	set(&offset, in.Offset)
	switch {
	case !cmd.piped:
		return nil, errNoStdin
	case offset < 0 || offset > cmd.written:
		return nil, badRequest("Invalid request: `offset` is beyond the %d bytes written", cmd.written)
	}
	if fresh := in.Data[min(cmd.written-offset, int64(len(in.Data))):]; len(fresh) > 0 {
		_ = cmd.process.Stdin.SetWriteDeadline(time.Now().Add(min(stdinPatience, c.server.options.LongestAnswer))) // the write tells
		n, err := cmd.process.Stdin.Write(fresh)
		cmd.written += int64(n)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			late := refuse(http.StatusGatewayTimeout, "gateway_timeout", "The command is not reading its input")
			late.BytesWritten = new(cmd.written)
			return nil, late
		} else if err != nil {
			return nil, errNoStdin
		}
	}
	if in.Close {
		cmd.process.Stdin.Close()
	}
	return &reply{Command: cmd.view(), BytesWritten: new(cmd.written)}, nil
}
