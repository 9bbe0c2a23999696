package guest

import (
	"errors"
	"io/fs"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// ErrLeaseEnded comes from Run when the executor's lease ran out before the command did.
var ErrLeaseEnded = errors.New("the executor's lease ended")

// ErrKernelLost comes from Run when a kernel that the command had to itself ended first. The box lives on.
var ErrKernelLost = errors.New("the command's kernel ended before it")

// request has exactly one field set.
type request struct {
	// Import is followed by a layer.
	Import bool
	// Show ends the imports, and builds what the guest sees.
	Show    bool
	Run     *runRequest
	Read    *readRequest
	Changes *changesRequest
}

type runRequest struct {
	Argv  []string
	Shell bool
	Env   map[string]string
	Dir   string
	// Late is for a command whose time was up before it was asked for. It is reported as killed, and never starts.
	Late bool
}

type readRequest struct {
	Path  string
	Limit int64
}

type changesRequest struct {
	Under []string
	// KeptLast says that the last layer of changes was stored whole. If not, they are still owed.
	KeptLast bool
}

type reply struct {
	Result  sandbox.Result
	Failure *failure
}

// causes are the errors that keep their identity across the stream.
var causes = map[string]error{
	"not_exist":   fs.ErrNotExist,
	"permission":  fs.ErrPermission,
	"no_signal":   sandbox.ErrNoSignal,
	"not_regular": sandbox.ErrNotRegular,
	"too_large":   sandbox.ErrTooLarge,
	"malformed":   layer.ErrMalformed,
	"lease_ended": ErrLeaseEnded,
	"kernel_lost": ErrKernelLost,
}

// failure is an error that the agent reported.
type failure struct {
	Message string
	Cause   string
}

func (f *failure) Error() string { return f.Message }
func (f *failure) Unwrap() error { return causes[f.Cause] }
