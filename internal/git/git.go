// Package git runs the git program, version 2.34 or later, so that nothing on the machine or in a
// repository's files can change the bytes it reads and writes, or make it run another program.
package git

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// RawAttributes is an info/attributes file, which outranks each .gitattributes that would convert a file.
const RawAttributes = "* -text -filter -ident -working-tree-encoding !eol !diff\n"

const privateConfig = `[core]
	repositoryformatversion = 0
	bare = true
	compression = 1
	fsync = none
	hooksPath = /dev/null
	excludesFile = /dev/null
	attributesFile = /dev/null
[gc]
	auto = 0
[maintenance]
	auto = false
[fetch]
	unpackLimit = 1
[fastimport]
	unpackLimit = 0
[pack]
	writeReverseIndex = false
`

// Repo is a place to run git.
type Repo struct {
	// Dir is a private git directory, or for a Repo from User, the folder that git starts in.
	Dir string
	// WorkTree gives a private directory files to look at. Without one it is bare.
	WorkTree string
	// MaxAlloc, unless it is zero, stops git with ErrTooLarge before it unfolds anything larger in memory.
	MaxAlloc int64

	user bool
}

// Init makes a private git directory at the absolute path dir, which can read the objects in the
// borrowed folders but never writes there. It starts no process.
func Init(dir string, borrowed ...string) (Repo, error) {
	for _, folder := range []string{"objects/info", "objects/pack", "refs", "info"} {
		if err := os.MkdirAll(filepath.Join(dir, folder), 0o700); err != nil {
			return Repo{}, err
		}
	}
	var alternates strings.Builder
	for _, objects := range borrowed {
		alternates.WriteString(quote(objects) + "\n")
	}
	for name, content := range map[string]string{
		"HEAD":                    "ref: refs/heads/unborn\n",
		"config":                  privateConfig,
		"info/attributes":         RawAttributes,
		"objects/info/alternates": alternates.String(),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			return Repo{}, err
		}
	}
	return Repo{Dir: dir}, nil
}

// User runs git in dir with the user's own settings, to ask about a repository of theirs. It is for
// the client alone.
func User(dir string) Repo { return Repo{Dir: dir, user: true} }

// Command is one run of git.
type Command struct {
	Args  []string
	Stdin io.Reader
	// Remote is set for a command that talks to one. Args name it by its URL.
	Remote *Remote
}

// Output runs git and returns what it printed, less the last newline.
func (r Repo) Output(ctx context.Context, args ...string) (string, error) {
	return r.Run(ctx, Command{Args: args})
}

// Run runs a command and returns what it printed, less the last newline.
func (r Repo) Run(ctx context.Context, c Command) (string, error) {
	var text strings.Builder
	err := r.Stream(ctx, c, func(out *bufio.Reader) error {
		_, err := out.WriteTo(&text)
		return err
	})
	return strings.TrimSuffix(text.String(), "\n"), err
}

// Stream runs a command and gives its output to read. An error from read stops git.
func (r Repo) Stream(ctx context.Context, c Command, read func(*bufio.Reader) error) error {
	// Git dies with the thread that starts it, so that thread must last as long as git is wanted.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	running, stop := context.WithCancel(ctx)
	defer stop()
	cmd, err := r.prepare(running, c)
	if err != nil {
		return err
	}
	var stderr tail
	cmd.Stdin, cmd.Stderr = c.Stdin, &stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return cmp.Or(context.Cause(ctx), fmt.Errorf("start git, which must be installed: %w", err))
	}
	out := bufio.NewReaderSize(stdout, 64<<10)
	readErr := read(out)
	// Output that ends early is only a symptom: git's own complaint says more.
	if _, more := out.Peek(1); readErr != nil && more == nil {
		stop()
		_ = cmd.Wait()
		return readErr
	}
	_, _ = out.WriteTo(io.Discard)
	err = cmd.Wait()
	var exit *exec.ExitError
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay): // a shared ssh connection keeps stderr open
		return readErr
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.As(err, &exit):
		return newError(c, exit.ExitCode(), stderr.String())
	}
	return err
}

func (r Repo) prepare(ctx context.Context, c Command) (*exec.Cmd, error) {
	cmd := exec.CommandContext(ctx, "git", c.Args...)
	cmd.Dir, cmd.WaitDelay = r.Dir, 2*time.Second
	if r.user || c.Remote != nil && c.Remote.AsUser {
		cmd.Args = slices.Insert(cmd.Args, 1, "-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null")
		cmd.Env = userEnv()
	} else {
		// HOME is set because curl would otherwise find the account's .netrc.
		cmd.Env = append(inherit("PATH", "TMPDIR"), "HOME="+r.Dir, "GIT_CONFIG_GLOBAL=/dev/null",
			"GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0", "GIT_ALLOW_PROTOCOL=none")
		// A session of its own has no terminal to prompt at, and dies whole, transports included.
		cmd.SysProcAttr = ownSession()
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	}
	cmd.Env = append(cmd.Env, "LC_ALL=C", "GIT_FLUSH=0", "GIT_OPTIONAL_LOCKS=0", "GIT_NO_REPLACE_OBJECTS=1", "GIT_NO_LAZY_FETCH=1")
	if !r.user {
		cmd.Env = append(cmd.Env, "GIT_DIR="+r.Dir)
	}
	if r.WorkTree != "" {
		cmd.Dir, cmd.Env = r.WorkTree, append(cmd.Env, "GIT_WORK_TREE="+r.WorkTree)
	}
	if r.MaxAlloc > 0 {
		cmd.Env = append(cmd.Env, "GIT_ALLOC_LIMIT="+strconv.FormatInt(r.MaxAlloc, 10))
	}
	if c.Remote == nil || c.Remote.AsUser {
		return cmd, nil
	}
	access, err := c.Remote.env(r.Dir)
	cmd.Env = append(cmd.Env, access...)
	return cmd, err
}

// userEnv is the user's environment, less what would point git at another repository, as it does
// inside a hook.
func userEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		switch name {
		case "GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_NAMESPACE",
			"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_SHALLOW_FILE", "GIT_GRAFT_FILE":
			return true
		}
		return strings.HasPrefix(name, "GIT_") && strings.HasSuffix(name, "_PATHSPECS")
	})
}

func inherit(names ...string) (env []string) {
	for _, name := range names {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// Records splits the output of a command that was given -z.
func Records(out string) []string {
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
}

// ReadRecord reads the next record from a command that was given -z.
func ReadRecord(out *bufio.Reader) (string, error) {
	record, err := out.ReadString(0)
	return strings.TrimSuffix(record, "\x00"), err
}
