package git

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Why git failed, where trying again would not help. Test for them with errors.Is.
var (
	// ErrUnavailable means that a repository or a commit is not there, or that access was refused.
	ErrUnavailable = errors.New("not available")
	// ErrUnsupported means a kind of URL or repository that this package does not take.
	ErrUnsupported = errors.New("not supported")
	// ErrTooLarge means that a size limit was passed.
	ErrTooLarge = errors.New("over the size limit")
	// ErrRejected means that a local command found fault with its input, on a machine in good order.
	ErrRejected = errors.New("rejected by git")
	// ErrNoRepository means that a folder is in no repository.
	ErrNoRepository = errors.New("not a git repository")
)

// ErrSHA256 is the ErrUnsupported for repositories whose object ids are not SHA-1.
var ErrSHA256 = fmt.Errorf("repositories with SHA-256 object ids are %w as git sources; use a dir source", ErrUnsupported)

// Error is a run of git that failed.
type Error struct {
	Command string
	// Code is the exit code, or -1 after a signal.
	Code int
	// Stderr is the end of what git said, with any credential removed.
	Stderr string

	cause error
}

func (e *Error) Error() string {
	if e.Stderr == "" {
		return fmt.Sprintf("git %s ended with code %d", e.Command, e.Code)
	}
	return fmt.Sprintf("git %s: %s", e.Command, e.Stderr)
}

func (e *Error) Unwrap() error { return e.cause }

func newError(c Command, code int, stderr string) *Error {
	e := &Error{Command: c.Args[0], Code: code, Stderr: strings.ToValidUTF8(strings.TrimSpace(stderr), "?")}
	if code > 0 {
		e.cause = causeOf(stderr, c.Remote != nil)
	}
	if c.Remote != nil {
		e.Stderr = c.Remote.redact(e.Stderr)
	}
	if len(e.Stderr) > maxMessage {
		e.Stderr = "..." + strings.ToValidUTF8(e.Stderr[len(e.Stderr)-maxMessage:], "")
	}
	return e
}

// causeOf is the one place that reads git's words: its exit code is 128 whatever went wrong.
// The patterns are compiled here, on failure, to keep them out of the program's start.
func causeOf(stderr string, remote bool) error {
	says := func(phrases ...string) bool {
		return regexp.MustCompile("(?im)" + strings.Join(phrases, "|")).MatchString(stderr)
	}
	switch {
	case says(`attempting to allocate \d+ over limit`):
		return ErrTooLarge
	case says("no space left", "out of diskspace", "quota exceeded", "input/output error", "read-only file system",
		"too many open files", "out of memory", "cannot allocate memory", "temporarily unavailable"):
		return nil
	case !remote && says(`^fatal: not a git repository`):
		return ErrNoRepository
	case !remote:
		return ErrRejected
	case says("mismatched algorithms", "does not support shallow"):
		return ErrUnsupported
	case says("authentication failed", "could not read (username|password)", `permission denied \(`,
		`returned error: (30\d|40[0-7]|410)`, "repository.* not found", "is this a git repository",
		"does not appear to be a git repository", "not our ref", "(couldn't find|no such) remote ref", "unadvertised object"):
		return ErrUnavailable
	}
	return nil
}

const (
	maxMessage = 2 << 10
	// maxStderr is far more than maxMessage, so that a credential cut in two is never in a message.
	maxStderr = 64 << 10
)

// tail keeps the end of what is written to it.
type tail struct{ kept []byte }

func (t *tail) Write(p []byte) (int, error) {
	t.kept = append(t.kept, p...)
	t.kept = t.kept[max(0, len(t.kept)-maxStderr):]
	return len(p), nil
}

func (t *tail) String() string { return string(t.kept) }
