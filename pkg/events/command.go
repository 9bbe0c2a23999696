package events

import (
	"path"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/triplane-run/triplane/pkg/contract"
)

// Limits on the commands of an open step.
const (
	// MaxCommands is how many a job takes in its life.
	MaxCommands = 10_000
	// MaxUnfinished is how many may wait or run at once.
	MaxUnfinished = 128
	// MaxCommandSize bounds the arguments and variables of one. Files travel as blobs.
	MaxCommandSize = 32 * contract.KiB
)

// Command is one thing for an open step to do. Exactly one field is set. Its key is its request's ID.
type Command struct {
	Exec  *Exec      `json:"exec,omitempty"`
	Write *FileWrite `json:"write,omitempty"`
	Read  *FileRead  `json:"read,omitempty"`
}

// Exec runs a program.
type Exec struct {
	Run contract.Command `json:"run"`
	// Env adds to the open step's variables, and wins over them.
	Env map[string]string `json:"env,omitempty"`
	// Cwd is absolute, or relative to /workspace. The default is the open step's.
	Cwd     string            `json:"cwd,omitempty"`
	Timeout contract.Duration `json:"timeout,omitempty"`
	// Background marks a command that does not keep its sandbox from being idle.
	Background bool `json:"background,omitempty"`
	// Input lets the command's sender give it input. Otherwise its input is empty.
	Input bool `json:"input,omitempty"`
	// Terminal gives it a terminal, which takes input and has all output on stdout.
	Terminal *Window `json:"terminal,omitempty"`
}

// Window is the size of a terminal, in characters.
type Window struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// FileWrite puts a file, or the files of an archive, in the sandbox. Missing folders are made.
type FileWrite struct {
	// Path is absolute, or relative to /workspace.
	Path string `json:"path"`
	// Content is in the job's own store.
	Content Blob `json:"content"`
	// Mode holds permission bits. With none, a file keeps those of the one that it replaces.
	Mode uint32 `json:"mode,omitempty"`
	// Archive says that Content is a tar file, to be unpacked in the folder at Path.
	Archive bool `json:"archive,omitempty"`
}

// FileRead takes a file out of the sandbox.
type FileRead struct {
	// Path is absolute, or relative to /workspace.
	Path string `json:"path"`
	// Archive asks for a tar file of the file or folder, whose names start with the last element of Path.
	Archive bool `json:"archive,omitempty"`
}

// Size is roughly what the command takes in a message.
func (c Command) Size() contract.Size {
	const framing = 4
	size := 0
	if e := c.Exec; e != nil {
		size = len(e.Cwd)
		for _, arg := range e.Run.Argv() {
			size += len(arg) + framing
		}
		for name, value := range e.Env {
			size += len(name) + len(value) + framing
		}
	}
	return contract.Size(size)
}

// Check says what is wrong with a command, or returns nil.
func (c Command) Check() *Error {
	switch {
	case c.Exec != nil && c.Write == nil && c.Read == nil:
		if c.Size() > MaxCommandSize {
			return Refuse(TooLarge, "the command is longer than %s: write it to a file, and run that", MaxCommandSize)
		}
		return invalid(contract.CheckCommand(c.Exec.Run, c.Exec.Env, c.Exec.Cwd, c.Exec.Timeout))
	case c.Write != nil && c.Exec == nil && c.Read == nil:
		if !ValidDigest(c.Write.Content.Digest) || c.Write.Mode > 0o777 {
			return Refuse(Invalid, "a write needs the digest of its content, and a mode of at most 0777")
		}
		return checkPath(c.Write.Path)
	case c.Read != nil && c.Exec == nil && c.Write == nil:
		return checkPath(c.Read.Path)
	default:
		return Refuse(Invalid, "a command has exactly one of exec, write and read")
	}
}

func checkPath(p string) *Error {
	const longest, longestName = 4096, 255
	if p == "" || len(p) > longest || strings.Contains(p, "\x00") || !utf8.ValidString(p) || path.Clean(p) == "/" {
		return Refuse(Invalid, "the path must name a file or a folder other than /, in at most %d bytes of UTF-8", longest)
	}
	for name := range strings.SplitSeq(p, "/") {
		if len(name) > longestName {
			return Refuse(Invalid, "no name in the path may be longer than %d bytes", longestName)
		}
	}
	return nil
}

// CommandEnd is how a command ended.
type CommandEnd struct {
	Number int `json:"number"`
	// Started is zero for a command that nobody saw start.
	Started time.Time `json:"started,omitzero"`
	// ExitCode is that of a program that ended by itself, or by a signal.
	ExitCode *int `json:"exit_code,omitempty"`
	// Failure says why a command was cut short or lost, or why a file could not be moved. An exit code is none.
	Failure *Failure `json:"failure,omitempty"`
	Usage   Usage    `json:"usage,omitzero"`
	// Reached names the limits that the command ran into: memory, disk, processes.
	Reached []string `json:"reached,omitempty"`
	// Stdout and Stderr have their blobs once the end is logged.
	Stdout Log `json:"stdout,omitzero"`
	Stderr Log `json:"stderr,omitzero"`
	// Content is what a read found. It is in the job's own store until the job ends.
	Content Blob `json:"content,omitzero"`
	// Input gives the digest and the size of what the command was given. It is not stored.
	Input   Blob         `json:"input,omitzero"`
	Signals []SentSignal `json:"signals,omitempty"`
	// Redacted is the command for the evidence, if its own text holds a granted secret.
	Redacted *Command `json:"redacted,omitempty"`
}

// SentSignal is a signal that a caller sent to a command.
type SentSignal struct {
	Name string    `json:"name"`
	By   string    `json:"by"`
	Time time.Time `json:"time"`
}

// CommandStatus is one command of an open step, as callers see it.
type CommandStatus struct {
	// Number counts the job's commands from 1. They start in that order.
	Number int       `json:"number"`
	Key    string    `json:"key"`
	By     string    `json:"by"`
	SentAt time.Time `json:"sent_at"`
	Command
	// State is Pending, Running, Succeeded, Failed, TimedOut, Cancelled, Skipped or Lost.
	State State       `json:"state"`
	End   *CommandEnd `json:"end,omitempty"`
	// Saved says that a checkpoint holds what the command changed, and RolledBack that its sandbox was lost first.
	Saved      bool `json:"saved,omitempty"`
	RolledBack bool `json:"rolled_back,omitempty"`
}

// Ended returns the status after the command's end.
func (c CommandStatus) Ended(end *CommandEnd) CommandStatus {
	switch c.End = end; {
	case end.Failure == nil && (end.ExitCode == nil || *end.ExitCode == 0):
		c.State = Succeeded
	case end.Failure == nil:
		c.State = Failed
	case end.Failure.Reason == ReasonExecutorLost:
		c.State = Lost
	case end.Failure.Reason == ReasonNotStarted:
		c.State = Skipped
	default:
		c.State = end.Failure.Reason.State()
	}
	return c
}

// Lost is the state of a command whose executor was lost. It may have run, in whole or in part, and never runs again.
const Lost State = "lost"

// The reasons that only a command has.
const (
	ReasonNotStarted     Reason = "not_started"
	ReasonCommandTimeout Reason = "command_timeout"
	ReasonNoSuchFile     Reason = "no_such_file"
	ReasonNotPermitted   Reason = "not_permitted"
	ReasonNotAFile       Reason = "not_a_file"
	ReasonTooLarge       Reason = "too_large"
	ReasonBadArchive     Reason = "bad_archive"
)
