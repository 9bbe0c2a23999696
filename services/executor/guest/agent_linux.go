package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/internal/safepack"
	"github.com/triplane-run/triplane/services/executor/guest/store"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Machine is what a driver gives its agent.
type Machine struct {
	// Store holds the box's own files.
	Store *store.Store
	// Env is the image's variables.
	Env map[string]string
	// Views are the parts of the store that the guest sees, parents first.
	Views []View
	// Show mounts the views, whose paths exist by then, and enters the guest's root.
	Show func() error
	// Start starts a confined child of the agent, as [syscall.ForkExec] does. shell is [sandbox.Command.Shell].
	Start func(program string, argv []string, shell bool, attr *syscall.ProcAttr) (pid int, err error)
	// Finish, if there is one, follows the end of what Start started, where that only stood for the command. It
	// puts the result right. An error with an errno in it is one that Start would have given, had it known.
	Finish func(*sandbox.Result) error
	// Measure, if there is one, is called before each command, and what it returns adds to the result.
	Measure func() (finish func(*sandbox.Result))

	// Open makes the agent take the calls of a [Remote]. The rest is for those, and may be missing.
	Open bool
	// Watch is Measure for a command that runs beside others.
	Watch func() (finish func(*sandbox.Result))
	// Settle follows the death of all that was started.
	Settle func()
	// Delegate starts such a command under another kernel, which it has the agent adopt.
	Delegate func(ctx context.Context, adopt Adopt, program Program, stdout, stderr io.Writer) (sandbox.Process, error)
}

type agent struct {
	Machine
	wire  *wire
	lease lease
	crowd *crowd

	busy sync.Mutex
	// keepLast moves the store's baseline past the last layer of changes.
	keepLast func()
}

// Serve answers the executor until the stream ends, and then kills every process in the box.
func Serve(stream io.ReadWriter, m Machine) error {
	if os.Getpid() != 1 {
		return errors.New("the guest agent kills every process it can see, so it runs only as process 1")
	}
	defer killAll()
	if err := ignoreSignals(); err != nil {
		return fmt.Errorf("ignore signals: %w", err)
	}
	a := &agent{Machine: m}
	if m.Open {
		stream = a.open(stream)
	}
	a.wire = newWire(stream, requestSize)
	// Frames that come after their call has ended meet a closed pipe and a spent context.
	cancel := func() {}
	data, feed := io.Pipe()
	data.Close()
	for {
		kind, payload, err := a.wire.receive()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		switch kind {
		case frameRequest:
			data, feed = io.Pipe()
			cancel, err = a.begin(payload, data)
		case frameData:
			_, _ = feed.Write(payload)
		case frameEnd:
			feed.Close()
		case frameCancel:
			cancel()
		case frameLease:
			var left time.Duration
			err = safepack.Unmarshal(payload, &left)
			a.lease.set(left)
		default:
			err = fmt.Errorf("unexpected frame of kind %d", kind)
		}
		if err != nil {
			return err
		}
	}
}

// begin handles a request in the background, so that the stream is always being read.
func (a *agent) begin(payload []byte, data io.ReadCloser) (cancel func(), err error) {
	var req request
	if err := safepack.Unmarshal(payload, &req); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		a.busy.Lock()
		defer a.busy.Unlock()
		result, err := a.handle(ctx, req, data)
		data.Close()
		_ = a.wire.sendValue(frameReply, reply{Result: result, Failure: failureOf(err)}) // a broken stream ends Serve
	}()
	return cancel, nil
}

func (a *agent) handle(ctx context.Context, req request, data io.Reader) (result sandbox.Result, err error) {
	out := frameWriter{a.wire, frameData}
	switch {
	case req.Import:
		err = a.Store.Import(data)
	case req.Show:
		err = a.show()
	case req.Run != nil:
		return a.run(ctx, *req.Run)
	case req.Read != nil:
		err = store.CopyFile(out, req.Read.Path, req.Read.Limit)
	case req.Changes != nil:
		err = a.changes(ctx, out, *req.Changes)
	default:
		err = errors.New("unknown request")
	}
	return result, err
}

func (a *agent) changes(ctx context.Context, out io.Writer, req changesRequest) error {
	if req.KeptLast {
		a.keepLast()
	}
	top, err := a.Store.Top()
	if err == nil {
		a.keepLast, err = a.Store.Changes(ctx, out, Changeable(a.Views, req.Under, top), a.crowd.live())
	}
	return err
}

func (a *agent) show() error {
	if err := a.Store.Ensure(sandbox.Inbox); err != nil {
		return err
	}
	for _, view := range a.Views {
		if err := a.Store.Ensure(view.Path); err != nil {
			return err
		}
		if view.Writable && view.Path != sandbox.Home && layer.Within(sandbox.Home, view.Path) {
			// An earlier box may have left a link there, which is the job's own affair.
			if err := a.Store.Ensure(sandbox.Home); err != nil && !errors.Is(err, sandbox.ErrNotRegular) {
				return err
			}
		}
	}
	if err := a.Show(); err != nil {
		return err
	}
	err := a.Store.Settle()
	if a.Open {
		a.Store.Stamp()
	}
	return err
}

func failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	const longest = 1 << 10 // a message may quote a path of the guest's choosing
	f := &failure{Message: err.Error()}
	if len(f.Message) > longest {
		f.Message = f.Message[:longest/2] + "..." + f.Message[len(f.Message)-longest/2:]
	}
	for name, cause := range causes {
		if errors.Is(err, cause) {
			f.Cause = name
		}
	}
	return f
}
