package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/guest/store"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

func (a *agent) run(ctx context.Context, req runRequest) (result sandbox.Result, err error) {
	if a.crowd.live() {
		return result, errors.New("started commands must be killed before one is run")
	}
	if a.Measure != nil {
		defer a.Measure()(&result)
	}
	ctx, release := a.lease.bound(ctx)
	defer release()
	// Even for a command that never starts, or what the last one left there would pass for its own.
	if err := store.Empty(sandbox.Outbox); err != nil {
		return sandbox.Result{}, fmt.Errorf("empty %s: %w", sandbox.Outbox, err)
	}
	result = sandbox.Result{ExitCode: exitKilled, Killed: true}
	if !req.Late && ctx.Err() == nil {
		if result, err = a.runWithOutput(ctx, req); err != nil {
			return result, err
		}
	}
	if result.Killed && errors.Is(context.Cause(ctx), ErrLeaseEnded) {
		return result, ErrLeaseEnded
	}
	result.OutOfDisk = a.Store.Full()
	return result, nil
}

// runWithOutput returns once every process is dead and all that they wrote has been sent.
func (a *agent) runWithOutput(ctx context.Context, req runRequest) (sandbox.Result, error) {
	stdin, err := os.Open(os.DevNull)
	if err != nil {
		return sandbox.Result{}, err
	}
	defer stdin.Close()
	files := []uintptr{stdin.Fd()}
	var copying sync.WaitGroup
	defer copying.Wait()
	for _, kind := range []frameKind{frameData, frameStderr} {
		// Pipes, because a socket cannot be opened again through /dev/stdout.
		r, w, err := os.Pipe()
		if err != nil {
			return sandbox.Result{}, err
		}
		defer w.Close()
		files = append(files, w.Fd())
		copying.Go(func() {
			defer r.Close()
			_, _ = io.Copy(frameWriter{a.wire, kind}, r) // a broken stream ends Serve
		})
	}
	pid, err := a.start(req, files)
	if err != nil {
		return a.refuse(err)
	}
	result, err := supervise(ctx, pid)
	if err != nil || a.Finish == nil {
		return result, err
	}
	if err = a.Finish(&result); errors.As(err, new(syscall.Errno)) {
		return a.refuse(fmt.Errorf("%s: %w", req.Argv[0], err))
	}
	return result, err
}

func (a *agent) start(req runRequest, files []uintptr) (int, error) {
	req.Dir = filepath.Join("/", req.Dir)
	program, env, err := a.lookUp(req)
	if err != nil {
		return 0, err
	}
	pid, err := a.Start(program, req.Argv, req.Shell, &syscall.ProcAttr{Dir: req.Dir, Env: env, Files: files})
	if err != nil {
		return 0, fmt.Errorf("%s: %w", req.Argv[0], err)
	}
	return pid, nil
}

func (a *agent) refuse(cause error) (sandbox.Result, error) {
	return Refuse(cause, frameWriter{a.wire, frameStderr})
}

// supervise waits for the command or for ctx, then kills and reaps every process. Orphans come to
// process 1, so the usage of all the command's descendants adds up here.
func supervise(ctx context.Context, command int) (sandbox.Result, error) {
	killed := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		killAll()
		close(killed)
	})
	var result sandbox.Result
	for {
		var status unix.WaitStatus
		var usage unix.Rusage
		pid, err := unix.Wait4(-1, &status, unix.WALL, &usage)
		switch {
		case errors.Is(err, unix.ECHILD):
			return result, nil
		case errors.Is(err, unix.EINTR), err == nil && status.Stopped():
			continue
		case err != nil:
			return result, fmt.Errorf("wait for the command: %w", err)
		}
		ended := ResultOf(status, usage)
		result.CPU += ended.CPU
		result.PeakMemory = max(result.PeakMemory, ended.PeakMemory)
		if pid != command {
			continue
		}
		result.ExitCode = ended.ExitCode
		if stop() {
			killAll()
		} else {
			<-killed // or it might hit the next command
			result.Killed = status.Signal() == unix.SIGKILL
		}
	}
}

// killAll signals every other process of the namespace in one step, which no fork can outrun. It
// fails only when there is none.
func killAll() { _ = unix.Kill(-1, unix.SIGKILL) }
