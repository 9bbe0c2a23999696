package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/triplane-run/triplane/services/executor/guest/mux"
	"github.com/triplane-run/triplane/services/executor/guest/transfer"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Adopt starts a child of the agent that leads a session, and has the agent wait for it.
type Adopt func(start func() (pid int, err error)) (Child, error)

// crowd is the processes of an open box.
type crowd struct {
	*agent
	reaper reaper
	// starting is held to start a process, and to kill them all.
	starting sync.Mutex
	// generation is nil when nothing has been started since everything was last killed.
	generation atomic.Pointer[generation]
}

// generation is the processes that one purge will kill. Its context then ends, and says why.
type generation struct {
	ctx context.Context
	end context.CancelCauseFunc
}

// open shares the stream, and returns the part of it that carries the calls of any box.
func (a *agent) open(stream io.ReadWriter) io.ReadWriter {
	c := &crowd{agent: a, reaper: reaper{awaited: map[int]chan<- sandbox.Result{}}}
	a.crowd = c
	a.lease.alarm = time.AfterFunc(0, func() {
		if a.lease.ended() {
			c.purge(ErrLeaseEnded)
		}
	})
	desk := &Desk{Spawn: c.spawn, KillAll: c.killAll, WriteFiles: transfer.Write, ReadFiles: transfer.Read, Renew: a.lease.set}
	// No other call comes before the box is prepared, which is done on the first.
	first := make(chan *mux.Stream, 1)
	var taken atomic.Bool
	session := mux.Listen(stream, func(s *mux.Stream) {
		if taken.Swap(true) {
			desk.Answer(s)
		} else {
			first <- s
		}
	})
	select {
	case s := <-first:
		return s
	case <-session.Done():
		return struct {
			io.Reader
			io.Writer
		}{strings.NewReader(""), io.Discard}
	}
}

// live reports whether a started process may be running. A box that is not open has no crowd.
func (c *crowd) live() bool { return c != nil && c.generation.Load() != nil }

func (c *crowd) killAll() error {
	if c.purge(context.Canceled) && c.Settle != nil {
		c.Settle()
	}
	return nil
}

// purge kills and reaps every process, and reports whether there may have been any.
func (c *crowd) purge(cause error) bool {
	g := c.generation.Load()
	if g == nil {
		return false
	}
	g.end(cause)
	// A start may be waiting for a deputy's kernel that does not answer.
	for !c.starting.TryLock() {
		if c.generation.Load() != g {
			return true
		}
		killAll()
		time.Sleep(time.Millisecond)
	}
	defer c.starting.Unlock()
	if c.generation.Load() == g {
		killAll()
		c.reaper.rest()
		c.generation.Store(nil)
	}
	return true
}

func (c *crowd) spawn(ctx context.Context, program Program, stdout, stderr io.Writer) (sandbox.Process, error) {
	if program.Terminal != nil {
		stderr = stdout
	}
	p := &member{crowd: c, stderr: stderr, measured: func(*sandbox.Result) {}}
	if c.Watch != nil {
		p.measured = c.Watch()
	}
	c.starting.Lock()
	defer c.starting.Unlock()
	if !c.live() {
		g := &generation{}
		g.ctx, g.end = context.WithCancelCause(context.Background())
		c.generation.Store(g)
	}
	p.generation = c.generation.Load()
	err := ErrLeaseEnded
	if !c.lease.ended() {
		p.Process, err = c.launch(ctx, program, stdout, stderr)
	}
	if err != nil {
		p.Process, p.stillborn = Stillborn(func() (sandbox.Result, error) { return sandbox.Result{}, err }), true
	}
	return p, nil
}

func (c *crowd) launch(ctx context.Context, program Program, stdout, stderr io.Writer) (p sandbox.Process, err error) {
	program.Command.Dir = filepath.Join("/", program.Command.Dir)
	if program.Path, program.Env, err = c.lookUp(program.Command); err != nil {
		return nil, err
	}
	if c.Delegate != nil {
		return c.Delegate(ctx, c.reaper.adopt, program, stdout, stderr)
	}
	console, err := NewConsole(program)
	if err != nil {
		return nil, err
	}
	attr := &syscall.ProcAttr{Dir: program.Command.Dir, Env: program.Env, Files: console.Files, Sys: &syscall.SysProcAttr{Setctty: console.terminal}}
	child, err := c.reaper.adopt(func() (int, error) { return c.Start(program.Path, program.Command.Argv, program.Command.Shell, attr) })
	if err != nil {
		console.Close()
		return nil, fmt.Errorf("%s: %w", program.Command.Argv[0], err)
	}
	return Attend(ctx, console, child, stdout, stderr), nil
}

// member is a process whose end is settled by what the agent knows of the box.
type member struct {
	sandbox.Process
	crowd      *crowd
	generation *generation
	stillborn  bool
	stderr     io.Writer
	measured   func(*sandbox.Result)
}

// Wait is called once.
func (m *member) Wait() (result sandbox.Result, err error) {
	defer m.measured(&result)
	result, err = m.Process.Wait()
	cause := context.Cause(m.generation.ctx)
	switch {
	case cause != nil && (result.ExitCode == exitKilled || errors.Is(err, ErrKernelLost)):
		result.ExitCode, result.Killed, err = exitKilled, true, nil
		if errors.Is(cause, ErrLeaseEnded) {
			return result, ErrLeaseEnded
		}
	case err != nil && m.stillborn && !errors.Is(err, ErrLeaseEnded):
		result, err = Refuse(err, m.stderr)
	}
	result.OutOfDisk = m.crowd.Store.Full()
	return result, err
}
