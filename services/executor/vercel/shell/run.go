package shell

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Exit codes, as a shell has them.
const exitCannotRun, exitKilled = 126, 128 + 9

// Run implements [sandbox.Box].
func (b *Box) Run(ctx context.Context, cmd sandbox.Command) (sandbox.Result, error) {
	if err := b.KillAll(context.WithoutCancel(ctx)); err != nil {
		return sandbox.Result{}, err
	}
	cmd.Input, cmd.Terminal = false, nil
	p, err := b.launch(ctx, cmd, true)
	if err != nil {
		return sandbox.Result{}, err
	}
	return p.Wait()
}

// Start implements [sandbox.Interactive].
func (b *Box) Start(ctx context.Context, cmd sandbox.Command) (sandbox.Process, error) {
	if !b.open {
		return nil, guest.ErrNotOpen
	}
	b.still.RLock()
	defer b.still.RUnlock()
	b.crowd.RLock()
	defer b.crowd.RUnlock()
	b.live.Store(true)
	if cmd.Terminal != nil {
		cmd.Input, cmd.Stderr = true, cmd.Stdout
	}
	return b.launch(ctx, cmd, false)
}

// KillAll implements [sandbox.Interactive].
func (b *Box) KillAll(ctx context.Context) error {
	b.crowd.Lock()
	defer b.crowd.Unlock()
	if !b.live.Load() {
		return nil
	}
	b.purges.Add(1)
	err := b.do(ctx, "purge")
	b.live.Store(err != nil)
	return err
}

// launch returns once the command can be signalled, or has ended. One that is alone has the box to itself.
func (b *Box) launch(ctx context.Context, cmd sandbox.Command, alone bool) (sandbox.Process, error) {
	words := b.words(cmd)
	switch {
	case len(cmd.Argv) == 0:
		return nil, errors.New("the command names no program")
	case b.lease.ended():
		return nil, guest.ErrLeaseEnded
	case ctx.Err() != nil:
		return b.unstarted(ctx, alone, sandbox.Result{ExitCode: exitKilled, Killed: true}, nil), nil
	case slices.ContainsFunc(words, func(word string) bool { return strings.Contains(word, "\x00") }):
		_, err := fmt.Fprintf(orDiscard(cmd.Stderr), "triplane: %q: %v\n", cmd.Argv[0], syscall.EINVAL)
		return b.unstarted(ctx, alone, sandbox.Result{ExitCode: exitCannotRun}, err), nil
	}
	// A command that may have started must be followed to its end, so ctx does not cut this short.
	c, done := b.newCall(context.WithoutCancel(ctx), 0)
	c.keep = true
	defer done()
	// The first byte is in no text, so output is hardly ever held back as the mark's possible start.
	mark := "\xff" + rand.Text()
	running, err := c.start(b.settings(cmd, mark, alone)+"; run "+quote(words...), cmd.Input)
	if err != nil {
		// Nobody knows whether it runs, so nothing that follows could be trusted.
		err = fmt.Errorf("start a command: %w", err)
		b.end(err)
		return nil, err
	}
	p := &process{box: b, running: running, cmd: cmd, alone: alone, purges: b.purges.Load(), began: make(chan struct{}), done: make(chan struct{})}
	p.attend(ctx, mark)
	return p, nil
}

// unstarted stands for a command that is not sent. What the last one left in the outbox must not pass for its own.
func (b *Box) unstarted(ctx context.Context, alone bool, result sandbox.Result, err error) sandbox.Process {
	if alone && err == nil {
		err = b.do(context.WithoutCancel(ctx), "empty_outbox")
	}
	return guest.Stillborn(func() (sandbox.Result, error) { return result, err })
}

func orDiscard(w io.Writer) io.Writer {
	if w == nil {
		return io.Discard
	}
	return w
}

// words are those that the scripts' `run` takes.
func (b *Box) words(cmd sandbox.Command) []string {
	env := maps.Clone(b.env)
	maps.Copy(env, cmd.Env)
	words := []string{path.Join("/", cmd.Dir), env["PATH"], strconv.Itoa(len(env))}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		words = append(words, name+"="+env[name])
	}
	return append(words, cmd.Argv...)
}

func (b *Box) settings(cmd sandbox.Command, mark string, alone bool) string {
	var writable []string
	for i, d := range b.disks {
		if d.writable {
			writable = append(writable, strconv.Itoa(i))
		}
	}
	var window string
	if cmd.Terminal != nil {
		window = strings.Join(size(*cmd.Terminal), " ")
	}
	return fmt.Sprintf("mark=%s processes=%d writable=(%s) alone=%s input=%s window=%s",
		quote(mark), b.processes, strings.Join(writable, " "), flag(alone), flag(cmd.Input), quote(window))
}

// size is a window in stty's words.
func size(w sandbox.Window) []string {
	return []string{"rows", fmt.Sprint(w.Rows), "cols", fmt.Sprint(w.Columns)}
}
