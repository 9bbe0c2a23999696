package intake

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

func (s *Service) commandOutput(w http.ResponseWriter, r *http.Request) error {
	j, status, err := s.command(r)
	if err != nil {
		return err
	}
	c := &commandReader{Service: s, status: status, watch: work.Watch{Job: j.Ref, Number: status.Number}}
	if c.watch.Stdout, err = number(r, "stdout", 0); err != nil {
		return err
	}
	if c.watch.Stderr, err = number(r, "stderr", 0); err != nil {
		return err
	}
	follow, sync, err := twoSwitches(r, "follow", "sync")
	if err != nil {
		return err
	}
	return c.stream(r.Context(), w, follow, sync)
}

// commandReader follows one command of an open step: at its executor while that has it, and in the store afterwards.
type commandReader struct {
	*Service
	status events.CommandStatus
	// executor is the last that was known to have the open step.
	executor string
	watch    work.Watch
	// send takes output. The last of it is kept in rest instead, to leave with the command's end.
	send func(events.Output) error
	rest events.Output
}

// stream answers with the command's output as JSON lines.
func (c *commandReader) stream(ctx context.Context, w http.ResponseWriter, follow, sync bool) error {
	w.Header().Set("Content-Type", "application/x-ndjson")
	lines, first := json.NewEncoder(flushing{w}), &events.Output{Command: new(shown(c.status))}
	c.send = func(line events.Output) error {
		if head := first; head != nil {
			first = nil
			line.Command = head.Command
		}
		return lines.Encode(line)
	}
	// The sender needs the number now. Output that is stored may be lost, which is better told before the answer begins.
	if c.status.End == nil {
		if err := c.send(events.Output{}); err != nil {
			return err
		}
	}
	if err := c.read(ctx, follow); err != nil {
		return err
	}
	if sync && c.status.End != nil {
		if err := c.awaitSaved(ctx); err != nil {
			return err
		}
	}
	c.rest.Command, c.rest.Last = new(shown(c.status)), true
	return json.NewEncoder(w).Encode(c.rest)
}

// read passes on the output that there is or, with follow, all until the command has ended.
func (c *commandReader) read(ctx context.Context, follow bool) error {
	c.watch.Wait = follow
	if c.executor != "" && c.status.End == nil {
		if done, err := c.live(ctx); done || err != nil {
			return err
		}
	}
	return c.poll(ctx, c.watch.Job, func(j job.Job) (bool, error) {
		switch c.status, _ = j.Command(c.watch.Number); {
		case c.status.End != nil:
			return true, c.stored(j)
		case j.Phase == events.PhaseDone:
			return true, nil
		case j.Live():
			c.executor = j.Assignment.Executor
			if done, err := c.live(ctx); done || err != nil {
				return true, err
			}
		}
		return !follow, nil
	})
}

// live reads from the executor, and is not done if only the log can say what became of the command.
func (c *commandReader) live(ctx context.Context) (done bool, err error) {
	for {
		seen, unreached := callExecutor[work.Seen](ctx, c.bus, work.WatchSubject(c.executor), c.watch)
		if lost := unreached != nil || seen.Gone; lost {
			return false, nil
		}
		c.watch.Stdout += int64(len(seen.Stdout))
		c.watch.Stderr += int64(len(seen.Stderr))
		switch line := (events.Output{Stdout: seen.Stdout, Stderr: seen.Stderr}); {
		case seen.End != nil:
			c.status, c.rest = c.status.Ended(seen.End), line
			return true, nil
		case len(line.Stdout)+len(line.Stderr) == 0:
			return !c.watch.Wait, nil
		default:
			if err := c.send(line); err != nil {
				return false, err
			}
		}
	}
}

func (c *commandReader) stored(j job.Job) error {
	name := func(stream string) string { return fmt.Sprintf("with the %s of command %d", stream, c.watch.Number) }
	stdout := writerFunc(func(p []byte) error { return c.send(events.Output{Stdout: p}) })
	if err := c.sendLog(stdout, j, name("stdout"), c.status.End.Stdout.Blob, c.watch.Stdout); err != nil {
		return err
	}
	stderr := writerFunc(func(p []byte) error { return c.send(events.Output{Stderr: p}) })
	return c.sendLog(stderr, j, name("stderr"), c.status.End.Stderr.Blob, c.watch.Stderr)
}

// awaitSaved waits until the log says whether the changes of a command that has ended are kept.
func (c *commandReader) awaitSaved(ctx context.Context) error {
	decided := func(j job.Job) bool {
		s, _ := j.Command(c.watch.Number)
		if s.End != nil {
			c.status = s
		}
		return s.Saved || s.RolledBack || s.End != nil && (s.Read != nil || s.End.Started.IsZero() || !j.Live()) || j.Phase == events.PhaseDone
	}
	return c.poll(ctx, c.watch.Job, func(j job.Job) (bool, error) {
		if decided(j) || !j.Live() || !c.settle(ctx, j.Assignment.Executor, work.Settle{Job: j.Ref, Save: c.watch.Number}) {
			return decided(j), nil
		}
		j, err := c.load(ctx, j.Ref)
		return err == nil && decided(j), err
	})
}

type writerFunc func([]byte) error

func (f writerFunc) Write(p []byte) (int, error) { return len(p), f(p) }
