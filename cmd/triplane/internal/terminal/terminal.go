// Package terminal lends the user's terminal to a command in a sandbox.
package terminal

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"github.com/triplane-run/triplane/pkg/events"
)

// Is reports whether a file is a terminal.
func Is(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// Size is that of the user's terminal, or the classic one if there is none.
func Size() events.Window {
	for _, f := range []*os.File{os.Stdin, os.Stdout} {
		if columns, rows, err := term.GetSize(int(f.Fd())); err == nil && columns > 0 && rows > 0 {
			return events.Window{Rows: uint16(rows), Columns: uint16(columns)}
		}
	}
	return events.Window{Rows: 24, Columns: 80}
}

// Follow calls resize with the size now and after each change, until ctx ends.
func Follow(ctx context.Context, resize func(events.Window)) {
	changed := make(chan os.Signal, 1)
	signal.Notify(changed, syscall.SIGWINCH)
	defer signal.Stop(changed)
	for {
		resize(Size())
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// Raw passes every key on as it is typed, Ctrl-C too, until restore is called.
func Raw() (restore func(), err error) {
	before, err := term.MakeRaw(int(os.Stdin.Fd()))
	return func() { _ = term.Restore(int(os.Stdin.Fd()), before) }, err // it fails only if the terminal has gone
}

// ErrLeft is the end of Keys at which the user typed ~. to leave.
var ErrLeft = errors.New("left the command running")

// Keys reads what is typed. As in ssh, ~. at the start of a line leaves, and ~~ there is one ~.
type Keys struct {
	From io.Reader

	// midLine is set once a line has a key, and tilde while its first is held back.
	midLine, tilde bool
	left           bool
}

func (k *Keys) Read(p []byte) (int, error) {
	if len(p) < 2 {
		return 0, io.ErrShortBuffer
	}
	for !k.left {
		// The first byte is room for a ~ that was held back.
		n, err := k.From.Read(p[1:])
		if kept := k.sift(p[:0], p[1:1+n]); len(kept) > 0 || err != nil {
			return len(kept), err
		}
	}
	return 0, ErrLeft
}

func (k *Keys) sift(kept, typed []byte) []byte {
	for _, key := range typed {
		switch {
		case k.tilde && key == '.':
			k.left = true
			return kept
		case k.tilde && key != '~':
			kept = append(kept, '~')
		case !k.tilde && !k.midLine && key == '~':
			k.tilde = true
			continue
		}
		kept, k.tilde, k.midLine = append(kept, key), false, key != '\r' && key != '\n'
	}
	return kept
}
