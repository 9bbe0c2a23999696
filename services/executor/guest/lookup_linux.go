package guest

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Exit codes, as a shell has them.
const (
	exitCannotRun = 126
	exitNotFound  = 127
	exitSignal    = 128
)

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
