package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/spool"
)

// run runs one command. With an error it still returns whatever is known of the command.
func (a *assignment) run(order *work.Order) (*events.Run, error) {
	if err := a.openBox(order); err != nil {
		return nil, err
	}
	run := newRun(order)
	err := a.online(order, run, func() error { return a.execute(order, run) })
	if _, refused := errors.AsType[*events.Failure](err); refused {
		return nil, err // a provider could not have its network, so it never started
	}
	if err == nil && !a.stopped() {
		err = a.hear(a.ctx, run)
	}
	if err == nil && !a.stopped() {
		err = a.checkpoint(order, run, run.Failure != nil)
	}
	if a.stopped() {
		// Even a command that exited is not finished without its checkpoint.
		run.Failure, err = failure(events.ReasonStopped, "%s was stopped: %v", run.Name, context.Cause(a.ctx)), nil
	}
	switch {
	case run.Failure == nil && order.Whole:
	case run.Failure == nil && run.Stage == events.StageStep:
		a.retireBox() // it goes while this is logged and the diff is taken, whose report waits for it
	default:
		a.destroyBox()
	}
	return run, err
}

// newRun begins the record of an order's command.
func newRun(order *work.Order) *events.Run {
	task := order.Assignment.Task
	return &events.Run{Stage: task.Stage, Name: task.Name, Try: task.Try, Epoch: order.Assignment.Epoch, Started: time.Now()}
}

func failure(reason events.Reason, format string, args ...any) *events.Failure {
	return &events.Failure{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// execute runs the command under its timeouts, and stores its output.
func (a *assignment) execute(order *work.Order, run *events.Run) error {
	step := order.Step
	ctx, cancel := context.WithDeadlineCause(a.ctx, a.box.expires,
		failure(events.ReasonSandboxTimeout, "%s was still running when its sandbox's %s were up", step.Name, contract.Duration(a.life())))
	defer cancel()
	if step.Timeout > 0 {
		ctx, cancel = context.WithTimeoutCause(ctx, time.Duration(step.Timeout),
			failure(events.ReasonStepTimeout, "%s took longer than its timeout of %s", step.Name, step.Timeout))
		defer cancel()
	}

	stdout, stderr := a.streams.get(run.Name, run.Try, "stdout"), a.streams.get(run.Name, run.Try, "stderr")
	redactedOut, redactedErr := a.redactor.Writer(stdout), a.redactor.Writer(stderr)
	result, err := a.box.Run(ctx, sandbox.Command{
		Argv: step.Run.Argv(), Shell: step.Run.Shell != "", Env: a.environment(step), Dir: a.workingDir(step), Stdout: redactedOut, Stderr: redactedErr,
	})
	run.Usage = events.Usage{ElapsedMS: time.Since(run.Started).Milliseconds(), CPUMS: result.CPU.Milliseconds(), PeakMemoryBytes: result.PeakMemory}
	run.Reached = reached(result)
	switch {
	case err != nil:
	case result.Killed:
		run.Failure, _ = errors.AsType[*events.Failure](context.Cause(ctx))
	default:
		run.ExitCode, run.Failure = &result.ExitCode, a.judge(run, result)
	}
	return errors.Join(err, redactedOut.Close(), redactedErr.Close(), a.store(stdout, &run.Stdout), a.store(stderr, &run.Stderr))
}

// reached names the limits that a command ran into.
func reached(r sandbox.Result) (limits []string) {
	for limit, hit := range map[string]bool{"memory": r.OutOfMemory, "disk": r.OutOfDisk, "processes": r.OutOfProcesses} {
		if hit {
			limits = append(limits, limit)
		}
	}
	slices.Sort(limits)
	return limits
}

// judge says why a command that ended by itself failed, if it did.
func (a *assignment) judge(run *events.Run, r sandbox.Result) *events.Failure {
	switch {
	case r.ExitCode == 0:
		return nil
	case r.OutOfMemory:
		return failure(events.ReasonOutOfMemory, "%s ran out of memory: the limit is %s, and files that it writes count", run.Name, a.resources.Memory)
	case r.OutOfDisk && a.terms.WritesDrives():
		return failure(events.ReasonOutOfDisk, "%s exited with %d, and a drive, or its disk of %s, was full", run.Name, r.ExitCode, a.resources.Disk)
	case r.OutOfDisk:
		return failure(events.ReasonOutOfDisk, "%s exited with %d, and its disk of %s was full", run.Name, r.ExitCode, a.resources.Disk)
	case r.OutOfProcesses:
		return failure(events.ReasonOutOfProcesses, "%s exited with %d, after it reached the limit of %d processes", run.Name, r.ExitCode, a.resources.Processes)
	}
	reason := map[events.Stage]events.Reason{
		events.StageSetup: events.ReasonSetupFailed, events.StageStep: events.ReasonStepFailed, events.StageCheck: events.ReasonCheckFailed,
	}[run.Stage]
	return failure(reason, "%s exited with %d", run.Name, r.ExitCode)
}

func (a *assignment) store(stream *spool.Spool, log *events.Log) error {
	kept, cut, err := stream.Close()
	if err == nil {
		log.Cut = cut
		log.Blob, err = a.files.Put(kept)
	}
	return err
}

func (a *assignment) environment(step contract.Step) map[string]string {
	env := map[string]string{
		"TRIPLANE_JOB": a.job.ID, "TRIPLANE_STEP": step.Name, "TRIPLANE_FILES": filesDir, "TRIPLANE_RESULTS": resultsDir,
		"TRIPLANE_OUTPUT": outputFile, "TRIPLANE_TRACE": traceFile, "TRIPLANE_RISKS": risksFile,
	}
	maps.Copy(env, a.submission.Job.Env)
	maps.Copy(env, step.Env)
	maps.Copy(env, a.box.network.Env())
	for name, value := range a.submission.Job.Input {
		env[contract.InputVariable(name)] = value
	}
	a.withholdFromSetup(step, env)
	return env
}

func (a *assignment) workingDir(step contract.Step) string {
	visible := func(p string) bool { return layer.Within(p, sandbox.Workspace) || layer.Within(sandbox.Workspace, p) }
	switch fs := a.terms.Filesystem; {
	case path.IsAbs(step.Cwd):
		return step.Cwd
	case step.Cwd == "" && !slices.ContainsFunc(slices.Concat(fs.Read, fs.Write), visible):
		return "/"
	default:
		return path.Join(sandbox.Workspace, step.Cwd)
	}
}

// checkpoint stores what a command changed. Of a failed step it keeps the workspace, for the diff.
func (a *assignment) checkpoint(order *work.Order, run *events.Run, failed bool) error {
	if run.Stage == events.StageCheck || run.Stage == events.StageSetup && failed {
		return nil
	}
	under := []string{sandbox.Workspace}
	if order.Whole && (!failed || a.terms.Persistent) {
		under = nil
	}
	stored, err := a.layers.Write(func(w io.Writer) error { return a.box.Changes(a.ctx, w, under...) })
	switch {
	case err == nil:
		run.Checkpoint = stored
	case !errors.Is(err, sandbox.ErrTooLarge):
		return fmt.Errorf("store a checkpoint: %w", err)
	case !failed:
		limit := "the disk limit of " + a.resources.Disk.String()
		if a.terms.WritesDrives() {
			limit += " and its drives' sizes"
		}
		run.Failure = failure(events.ReasonOutOfDisk, "what %s wrote cannot be kept within %s: %s", run.Name, limit, a.redactor.String(err.Error()))
	}
	return nil
}
