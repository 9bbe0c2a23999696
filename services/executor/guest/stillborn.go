package guest

import (
	"context"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Stillborn is a process that never started. Its end is what the function says.
type Stillborn func() (sandbox.Result, error)

// Write implements [sandbox.Process].
func (Stillborn) Write([]byte) (int, error) { return 0, sandbox.ErrNoInput }

// Close implements [sandbox.Process].
func (Stillborn) Close() error { return nil }

// Signal implements [sandbox.Process].
func (Stillborn) Signal(context.Context, string) error { return nil }

// Resize implements [sandbox.Process].
func (Stillborn) Resize(context.Context, sandbox.Window) error { return nil }

// Wait implements [sandbox.Process].
func (s Stillborn) Wait() (sandbox.Result, error) { return s() }
