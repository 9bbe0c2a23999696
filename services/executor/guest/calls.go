package guest

import (
	"errors"
	"strings"
	"time"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// The stream to an open box is shared, by package mux. Its first part carries the calls that any box takes, one at
// a time. Each of the calls below has a part to itself, and is cancelled by closing that.

// ErrNotOpen comes from a call that only an open box takes.
var ErrNotOpen = errors.New("the sandbox was not made for interactive use")

// exitKilled is the code that a shell gives for SIGKILL.
const exitKilled = 128 + 9

// openRequest has exactly one field set.
type openRequest struct {
	// Start is followed by the command's input. It is answered by frameStarted, the output, and the reply.
	Start   *startRequest
	Control *controlRequest
	KillAll bool
	// Write is followed by a layer.
	Write bool
	Read  *readRequest
}

type startRequest struct {
	// ID is the caller's name for the process.
	ID uint64
	// Lease is here because the last renewal, on another part of the stream, may be overtaken.
	Lease time.Duration
	Program
}

// Program is a command to start. The executor gives the first fields, and the agent works out the rest.
type Program struct {
	Command  runRequest
	Input    bool
	Terminal *sandbox.Window

	Path string
	// Env is the whole environment.
	Env []string
	// Allowed is what the box's list of commands stands for, where a deputy's kernel enforces it.
	Allowed []string
}

// controlRequest has one field set besides the ID.
type controlRequest struct {
	ID     uint64
	Signal string
	Resize *sandbox.Window
	Kill   bool
}

// signalName gives a name the form that the kernel's headers have.
func signalName(name string) string { return "SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG") }
