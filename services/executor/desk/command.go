package desk

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/spool"
)

// Command is one that has started.
type Command struct {
	events.CommandStatus
	Stdout, Stderr *spool.Spool

	// The desk's lock guards the rest.
	desk    *Desk
	process sandbox.Process
	input   input
	signals []events.SentSignal
	end     *events.CommandEnd
	// kept is all of each stream, once the command has ended.
	kept [2]io.Reader
	err  error
}

func newCommand(d *Desk, sent events.CommandStatus, output func() *spool.Spool) *Command {
	return &Command{CommandStatus: sent, desk: d, Stdout: output(), Stderr: output()}
}

// Attach lets callers reach the command's process.
func (c *Command) Attach(p sandbox.Process) { c.desk.update(func() { c.process = p }) }

// Finish shows callers the command's end, and queues it to be reported. All output must have been written.
func (c *Command) Finish(end events.CommandEnd) {
	var stdoutErr, stderrErr error
	d := c.desk
	d.update(func() {
		c.kept[0], end.Stdout.Cut, stdoutErr = c.Stdout.Close()
		c.kept[1], end.Stderr.Cut, stderrErr = c.Stderr.Close()
		end.Number, end.Input, end.Signals = c.Number, c.input.blob(), c.signals
		c.end, c.err, d.active = &end, errors.Join(stdoutErr, stderrErr), time.Now()
		d.ended(c)
	})
}

// Store returns the command's end, with its output put in a store.
func (c *Command) Store(put func(io.Reader) (events.Blob, error)) (end events.CommandEnd, err error) {
	if end, err = *c.end, c.err; err == nil && c.Exec != nil {
		if end.Stdout.Blob, err = put(c.kept[0]); err == nil {
			end.Stderr.Blob, err = put(c.kept[1])
		}
	}
	return end, err
}

const (
	chunk = 256 << 10
	// linger is how long an answer with a little output waits for the end, which spares a short command a second call.
	linger = 2 * time.Millisecond
)

// Watch returns a command's output from two offsets, and its end with the last of that.
func (d *Desk) Watch(ctx context.Context, w work.Watch) work.Seen {
	now, expire := context.WithCancel(ctx)
	expire()
	if !w.Wait {
		ctx = now
	}
	c, gone := d.find(ctx, w.Number)
	if c == nil {
		return work.Seen{Gone: gone}
	}
	stdout, stderr := c.Stdout, c.Stderr
	for lingered := false; ; {
		d.mu.Lock()
		end, changed := c.end, d.changed
		d.mu.Unlock()
		moreOut, moreErr := stdout.Changed(), stderr.Changed()
		var seen work.Seen
		seen.Stdout, _ = stdout.Read(now, w.Stdout, chunk)
		seen.Stderr, _ = stderr.Read(now, w.Stderr, chunk)
		if !d.has(c) {
			return work.Seen{Gone: true} // and what was read may be short
		}
		found, full := len(seen.Stdout)+len(seen.Stderr) > 0, len(seen.Stdout) == chunk || len(seen.Stderr) == chunk
		if end != nil && !full {
			seen.End = end
		}
		if end != nil || full || ctx.Err() != nil || found && (lingered || c.Exec.Terminal != nil) {
			return seen
		}
		if found {
			brief, cancel := context.WithTimeout(ctx, linger)
			d.await(brief, func() bool { return c.end != nil })
			cancel()
			lingered = true
			continue
		}
		select {
		case <-changed:
		case <-moreOut:
		case <-moreErr:
		case <-ctx.Done():
		}
	}
}

func (d *Desk) has(c *Command) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.commands[c.Number] == c
}
