package desk

import (
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"slices"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// The signals of one command are bounded, since each is in its end. One KILL is taken beyond that.
const (
	maxSignals    = 100
	longestSignal = 16
)

// input is what a command has been given. One piece at a time is on its way, which is all the flow control.
type input struct {
	sum            hash.Hash
	size           int64
	writing, ended bool
}

func (in *input) blob() events.Blob {
	if in.size == 0 {
		return events.Blob{}
	}
	return events.Blob{Digest: events.Digest(in.sum.Sum(nil)), Size: in.size}
}

// Give passes input, a signal or a new size to a command.
func (d *Desk) Give(ctx context.Context, in work.Input) (taken work.Taken) {
	c, gone := d.find(ctx, in.Number)
	if c == nil {
		return work.Taken{Gone: gone, Again: !gone}
	}
	feeds := len(in.Data) > 0 || in.End
	if taken.Refusal = c.refusal(in, feeds); taken.Refusal != nil {
		return taken
	}
	var process sandbox.Process
	taken.Again = !d.await(ctx, func() bool {
		if c.end == nil && (c.process == nil || feeds && c.input.writing) {
			return false
		}
		if feeds {
			taken.Refusal = c.feed(in)
		}
		if c.end == nil && taken.Refusal == nil {
			process = c.process
		}
		return true
	})
	if process != nil {
		taken.Refusal = c.steer(ctx, process, in)
	}
	d.update(func() { taken.Offset = c.input.size })
	return taken
}

func (c *Command) refusal(in work.Input, feeds bool) *events.Error {
	switch {
	case c.Exec == nil:
		return events.Refuse(events.Conflict, "command %d runs no program", c.Number)
	case len(in.Signal) > longestSignal:
		return events.Refuse(events.Invalid, "that is no signal: write it like TERM")
	case !feeds:
		return nil
	case in.By != c.By:
		return events.Refuse(events.Forbidden, "only %s, who sent command %d, can give it input", c.By, c.Number)
	case !c.Exec.Input && c.Exec.Terminal == nil:
		return events.Refuse(events.Conflict, "command %d was started without input", c.Number)
	case len(in.Data) > work.MaxInput:
		return events.Refuse(events.TooLarge, "send at most %d bytes of input at a time", work.MaxInput)
	default:
		return nil
	}
}

// feed sends on what is new of a piece. It is for one who holds the lock.
func (c *Command) feed(piece work.Input) *events.Error {
	in, data := &c.input, piece.Data
	if piece.Offset > in.size {
		return events.Refuse(events.Conflict, "the input is at offset %d, not %d", in.size, piece.Offset)
	}
	if piece.Offset >= 0 {
		data = data[min(in.size-piece.Offset, int64(len(data))):]
	}
	if in.ended || c.end != nil {
		if len(data) > 0 {
			return events.Refuse(events.Conflict, "command %d takes no more input", c.Number)
		}
		return nil
	}
	if in.sum == nil {
		in.sum = sha256.New()
	}
	in.sum.Write(data)
	in.size, in.writing, in.ended = in.size+int64(len(data)), true, piece.End
	c.desk.dirty(patience)
	go func() {
		var err error
		if len(data) > 0 {
			_, err = c.process.Write(data)
		}
		if piece.End {
			_ = c.process.Close() // it fails only if nothing reads any more
		}
		c.desk.update(func() { in.writing, in.ended = false, in.ended || err != nil })
	}()
	return nil
}

func (c *Command) steer(ctx context.Context, process sandbox.Process, in work.Input) *events.Error {
	if in.Resize != nil {
		if err := process.Resize(ctx, sandbox.Window(*in.Resize)); err != nil {
			return events.Refuse(events.Unavailable, "resize the terminal: %v", err)
		}
	}
	if in.Signal == "" {
		return nil
	}
	// It is noted first, since it may end the command.
	sent, noted := events.SentSignal{Name: in.Signal, By: in.By, Time: time.Now().UTC()}, false
	c.desk.update(func() {
		if noted = len(c.signals) < maxSignals || len(c.signals) == maxSignals && isKill(in.Signal); noted {
			c.signals = append(slices.Clip(c.signals), sent)
		}
	})
	if !noted {
		return events.Refuse(events.Conflict, "command %d has had %d signals, and now takes only KILL", c.Number, maxSignals)
	}
	err := process.Signal(ctx, in.Signal)
	if err == nil {
		return nil
	}
	if !errors.Is(err, sandbox.ErrNoSignal) {
		return events.Refuse(events.Unavailable, "send the signal: %v", err)
	}
	c.desk.update(func() {
		c.signals = slices.DeleteFunc(slices.Clone(c.signals), func(s events.SentSignal) bool { return s == sent })
	})
	return events.Refuse(events.Invalid, "there is no signal %q: write it like TERM", in.Signal)
}

func isKill(signal string) bool { return strings.TrimPrefix(signal, "SIG") == "KILL" }
