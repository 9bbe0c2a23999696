package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/guest/store"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Exit codes, as a shell has them.
const (
	exitCannotRun = 126
	exitNotFound  = 127
	exitSignal    = 128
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
	result = sandbox.Result{ExitCode: exitSignal + int(unix.SIGKILL), Killed: true}
	if ctx.Err() == nil {
		if err := store.Empty(sandbox.Outbox); err != nil {
			return sandbox.Result{}, fmt.Errorf("empty %s: %w", sandbox.Outbox, err)
		}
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

// lookUp returns a command's program and its whole environment.
func (a *agent) lookUp(req runRequest) (program string, variables []string, err error) {
	env := maps.Clone(a.Env)
	maps.Copy(env, req.Env)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		variables = append(variables, name+"="+env[name])
	}
	if err := unix.Access(req.Dir+"/.", unix.X_OK); err != nil {
		return "", nil, fmt.Errorf("cannot enter %s: %w", req.Dir, err)
	}
	program, found := lookPath(req.Argv[0], env["PATH"], req.Dir)
	if !found && req.Shell {
		return "", nil, fmt.Errorf("%s: %w: the image has no shell, so write the command as a list", req.Argv[0], errNoCommand)
	}
	if !found {
		return "", nil, fmt.Errorf("%s: %w", req.Argv[0], errNoCommand)
	}
	return program, variables, nil
}

var errNoCommand = errors.New("command not found")

// lookPath prefers an executable file, and settles for any, so that running it says what is wrong.
func lookPath(name, searchPath, workDir string) (program string, found bool) {
	if strings.Contains(name, "/") {
		return name, true
	}
	for _, dir := range filepath.SplitList(searchPath) {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(workDir, dir)
		}
		candidate := filepath.Join(dir, name)
		info, err := os.Stat(candidate)
		if err != nil || info.IsDir() {
			continue
		}
		if info.Mode()&0o111 != 0 {
			return candidate, true
		}
		program, found = candidate, true
	}
	return program, found
}

func (a *agent) refuse(cause error) (sandbox.Result, error) {
	return Refuse(cause, frameWriter{a.wire, frameStderr})
}

// Refuse ends a command that could not start as a shell would, unless the fault is the machine's.
func Refuse(cause error, stderr io.Writer) (sandbox.Result, error) {
	result := sandbox.Result{ExitCode: exitCannotRun}
	var errno syscall.Errno
	switch {
	case errors.Is(cause, errNoCommand), errors.Is(cause, unix.ENOENT):
		result.ExitCode = exitNotFound
	case errors.Is(cause, unix.ENOMEM):
		result.OutOfMemory = true // the files of earlier commands have used it all
	case errors.Is(cause, unix.EAGAIN):
		result.OutOfProcesses = true // those that earlier commands left running
	case !errors.As(cause, &errno), !slices.Contains(commandFaults, errno):
		return sandbox.Result{}, fmt.Errorf("start %w", cause)
	}
	_, err := fmt.Fprintf(stderr, "triplane: %v\n", cause)
	return result, err
}

// commandFaults are the failures to start that a command's own words and files can cause.
var commandFaults = []syscall.Errno{
	unix.EACCES, unix.ENOEXEC, unix.ENOTDIR, unix.EISDIR, unix.ELOOP, unix.ENAMETOOLONG,
	unix.E2BIG, unix.EINVAL, unix.ELIBBAD, unix.EIO, unix.ETXTBSY,
	unix.ENOSPC, // every terminal is in use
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
		result.CPU += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
		result.PeakMemory = max(result.PeakMemory, usage.Maxrss<<10)
		if pid != command {
			continue
		}
		result.ExitCode = status.ExitStatus()
		if status.Signaled() {
			result.ExitCode = exitSignal + int(status.Signal())
		}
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
