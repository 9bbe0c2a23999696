package executor

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/scrub"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/desk"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/spool"
)

// start begins a command. A write is finished before the next begins, so that commands can be sent ahead.
func (s *sitting) start(c *desk.Command) {
	end := events.CommandEnd{Started: time.Now().UTC()}
	finish := func(do func() error) {
		if err := safely(do); err != nil {
			end.Failure = s.failureOf(err)
		}
		if len(s.grants) > 0 {
			end.Redacted = scrub.Command(c.Command, s.redactor)
		}
		end.Usage.ElapsedMS = time.Since(end.Started).Milliseconds()
		c.Finish(end)
	}
	switch {
	case c.Write != nil:
		finish(func() error { return s.writeFiles(*c.Write) })
	case c.Read != nil:
		s.running.Go(func() { finish(func() error { return s.readFiles(*c.Read, &end) }) })
	default:
		process, wait := s.launch(s.stepOf(*c.Exec), *c.Exec, c.Stdout, c.Stderr, events.ReasonCommandTimeout)
		if process != nil {
			c.Attach(process)
		}
		s.running.Go(func() { finish(func() error { return wait(&end) }) })
	}
}

// failureOf says why a command was cut short. What is not the job's doing breaks the sitting off.
func (s *sitting) failureOf(err error) *events.Failure {
	if s.commands.Err() != nil {
		err = context.Cause(s.commands)
	}
	f, own := errors.AsType[*events.Failure](err)
	if !own {
		s.fail(err)
		f = failure(events.ReasonPlatformFault, "%v", err)
	}
	return failure(f.Reason, "%s", s.redactor.String(f.Message))
}

// stepOf is the open step, as if it had been written with this command.
func (s *sitting) stepOf(e events.Exec) contract.Step {
	step := s.order.Step
	step.Run, step.Cwd, step.Timeout, step.Env = e.Run, cmp.Or(e.Cwd, step.Cwd), e.Timeout, map[string]string{}
	if e.Terminal != nil {
		step.Env["TERM"] = cmp.Or(s.submission.Job.Env["TERM"], "xterm")
	}
	maps.Copy(step.Env, s.order.Step.Env)
	maps.Copy(step.Env, e.Env)
	return step
}

// launch starts a program. wait fills in how it ended, once all its output is written. Without a process, it says why.
func (s *sitting) launch(step contract.Step, how events.Exec, stdout, stderr io.Writer, late events.Reason) (_ sandbox.Process, wait func(*events.CommandEnd) error) {
	// The end of ctx would kill what the command leaves running, so a timeout is lifted and not cancelled.
	s.mu.Lock()
	ctx, lift := s.spell, func() bool { return false }
	s.mu.Unlock()
	if step.Timeout > 0 {
		var kill context.CancelCauseFunc
		ctx, kill = context.WithCancelCause(ctx)
		lift = time.AfterFunc(time.Duration(step.Timeout), func() { kill(failure(late, "the command took longer than its timeout of %s", step.Timeout)) }).Stop
	}
	redactedOut, redactedErr := s.redactor.Writer(stdout), s.redactor.Writer(stderr)
	if how.Terminal != nil {
		redactedOut = s.redactor.Echo(stdout)
	}
	process, err := s.box.Start(ctx, sandbox.Command{
		Argv: step.Run.Argv(), Shell: step.Run.Shell != "", Env: s.environment(step), Dir: s.workingDir(step),
		Stdout: redactedOut, Stderr: redactedErr, Input: how.Input, Terminal: (*sandbox.Window)(how.Terminal),
	})
	if err != nil {
		lift()
		err = cmp.Or(context.Cause(ctx), err)
		return nil, func(*events.CommandEnd) error { return err }
	}
	return process, func(end *events.CommandEnd) error {
		result, err := process.Wait()
		lift()
		end.Usage, end.Reached = s.count(result), reached(result)
		if err = errors.Join(err, redactedOut.Close(), redactedErr.Close()); err == nil && result.Killed {
			return cmp.Or(context.Cause(ctx), errors.New("the sandbox killed the command"))
		}
		if err == nil {
			end.ExitCode = &result.ExitCode
		}
		return err
	}
}

// count adds a command's usage to the try's.
func (s *sitting) count(r sandbox.Result) events.Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	total := &s.run.Usage
	total.CPUMS, total.PeakMemoryBytes = total.CPUMS+r.CPU.Milliseconds(), max(total.PeakMemoryBytes, r.PeakMemory)
	return events.Usage{CPUMS: r.CPU.Milliseconds(), PeakMemoryBytes: r.PeakMemory}
}

// resume runs on_resume in the sandbox itself, so that what it starts goes on running.
func (s *sitting) resume() error {
	for _, hook := range s.order.OnResume {
		var failed *events.Failure
		for try, last := 0, hook.Step.Retries; try <= last; try++ {
			run, err := s.runHook(hook.Step, hook.Try+try)
			if err == nil {
				err = s.tell(work.Activity{Resumed: run})
			}
			if err != nil || s.commands.Err() != nil {
				return err
			}
			if failed = run.Failure; failed == nil {
				break
			}
			if failed.Reason == events.ReasonStopped {
				last++ // a remote box's network was narrowed under it, which is no fault of its own
			}
		}
		if failed != nil {
			return failed
		}
	}
	return nil
}

func (s *sitting) runHook(step contract.Step, try int) (*events.Run, error) {
	defer s.desk.Occupy()()
	if err := s.online(step, try); err != nil {
		return nil, err
	}
	run := &events.Run{Stage: events.StageResume, Name: step.Name, Try: try, Epoch: s.run.Epoch, Started: time.Now(), Network: blob.Empty}
	stdout, stderr := spool.New(s.Dir, s.terms.Limits.LogSize), spool.New(s.Dir, s.terms.Limits.LogSize)
	defer stdout.Discard()
	defer stderr.Discard()
	var end events.CommandEnd
	_, wait := s.launch(step, events.Exec{}, stdout, stderr, events.ReasonStepTimeout)
	if err := wait(&end); err != nil {
		run.Failure = s.failureOf(err)
	} else if *end.ExitCode != 0 {
		run.Failure = failure(events.ReasonStepFailed, "%s exited with %d", step.Name, *end.ExitCode)
	}
	run.ExitCode, run.Usage.ElapsedMS, run.Reached = end.ExitCode, time.Since(run.Started).Milliseconds(), end.Reached
	return run, errors.Join(s.offline(), s.store(stdout, &run.Stdout), s.store(stderr, &run.Stderr))
}
