package sandbox

import (
	"context"
	"errors"
	"io"
)

// Interactive is what a box does for a caller who does not know its commands in advance. It takes a box
// made with Spec.Open, except that KillAll does nothing to any other.
type Interactive interface {
	// Start starts a command beside any others. The end of ctx kills it, with all that it started and that has
	// not left its session. Its own end kills nothing. A command that cannot start is a Process too, which
	// ends as Command says.
	Start(ctx context.Context, cmd Command) (Process, error)
	// KillAll kills every process in the box, and returns once they are dead and the Gateway has every
	// connection and lookup that they made. The box takes further commands.
	KillAll(ctx context.Context) error
	// WriteFiles applies a layer with the rights that a command has, and follows links as one would. Each file
	// appears whole or not at all. An entry with no mode keeps that of what it replaces, or gets the usual one,
	// and one with no time gets the present. It fails with fs.ErrPermission, with ErrTooLarge if the disk is
	// full, with ErrNotRegular if a file and a folder are in each other's way, or with layer.ErrMalformed.
	WriteFiles(ctx context.Context, r io.Reader) error
	// ReadFiles writes a layer of the file or folder at an absolute path, with the rights that a command has.
	// It follows links on the way there, and lists those under it. It fails with fs.ErrNotExist, with
	// fs.ErrPermission, with ErrNotRegular, or with ErrTooLarge once the layer passes limit bytes. The layer
	// comes from the guest: it is hostile.
	ReadFiles(ctx context.Context, w io.Writer, path string, limit int64) error
}

// Process is a started command. It is safe for concurrent use. A command that does not read, or a Stdout that
// blocks, holds up nothing else in the box.
type Process interface {
	// Write gives the command input, and blocks while too much is unread. Close ends the input, which on a
	// terminal is to type Ctrl-D. Write fails with ErrNoInput.
	io.WriteCloser
	// Signal sends a signal, named like TERM or SIGTERM, to the command's process group. It fails with
	// ErrNoSignal, and does nothing once the command has ended.
	Signal(ctx context.Context, name string) error
	// Resize does nothing to a command that has no terminal, or has ended.
	Resize(ctx context.Context, size Window) error
	// Wait returns once the command has ended and its output is written. What it left running goes on, and what
	// that prints later is dropped. CPU and PeakMemory cover the command and the children that it waited for.
	// An error is a fault of the platform. It may be called again.
	Wait() (Result, error)
}

// Window is the size of a terminal, in characters.
type Window struct{ Rows, Columns uint16 }

// Errors of a Process.
var (
	ErrNoInput  = errors.New("the command takes no more input")
	ErrNoSignal = errors.New("no such signal")
)
