package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/safepack"
	"github.com/triplane-run/triplane/services/executor/guest/mux"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Spawn starts a program. The end of ctx kills it. It writes no output before it has returned.
type Spawn func(ctx context.Context, program Program, stdout, stderr io.Writer) (sandbox.Process, error)

// Desk answers the calls of a [Remote]. A call whose function is missing is refused.
type Desk struct {
	Spawn      Spawn
	KillAll    func() error
	WriteFiles func(io.Reader) error
	ReadFiles  func(w io.Writer, path string, limit int64) error
	// Renew hears of the lease before each Spawn.
	Renew func(left time.Duration)

	// running maps the id of each process that has not ended to its *attended.
	running sync.Map
}

type attended struct {
	sandbox.Process
	kill func()
}

// Answer serves one call.
func (d *Desk) Answer(stream *mux.Stream) {
	defer stream.Close()
	w := newWire(stream, requestSize)
	var req openRequest
	var result sandbox.Result
	_, payload, err := w.receive()
	if err == nil {
		err = safepack.Unmarshal(payload, &req)
	}
	switch {
	case err != nil:
	case req.Start != nil:
		result, err = d.attend(stream.Context(), w, *req.Start)
	case req.Control != nil:
		err = d.control(stream.Context(), *req.Control)
	case req.KillAll && d.KillAll != nil:
		err = d.KillAll()
	case req.Write && d.WriteFiles != nil:
		err = d.WriteFiles(&frameReader{wire: w})
	case req.Read != nil && d.ReadFiles != nil:
		err = d.ReadFiles(frameWriter{w, frameData}, req.Read.Path, req.Read.Limit)
	default:
		err = errors.New("unknown request")
	}
	_ = w.sendValue(frameReply, reply{Result: result, Failure: failureOf(err)}) // the caller may have given up
}

func (d *Desk) attend(ctx context.Context, w *wire, req startRequest) (sandbox.Result, error) {
	if d.Renew != nil {
		d.Renew(req.Lease)
	}
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	// The caller must hear of the start before any output, on which it may block.
	announced := make(chan struct{})
	p, err := d.Spawn(ctx, req.Program, gate{announced, frameWriter{w, frameData}}, gate{announced, frameWriter{w, frameStderr}})
	if err != nil {
		close(announced)
		return sandbox.Result{}, err
	}
	d.running.Store(req.ID, &attended{Process: p, kill: kill})
	defer d.running.Delete(req.ID)
	_ = w.send(frameStarted, nil) // a closed stream has ended ctx
	close(announced)
	if req.Input || req.Terminal != nil {
		go feed(p, w)
	}
	return p.Wait()
}

// feed passes on the input, and drops what comes once the command takes no more.
func feed(p sandbox.Process, w *wire) {
	input := &frameReader{wire: w}
	if _, err := io.Copy(p, input); errors.Is(err, sandbox.ErrNoInput) {
		_ = w.send(frameEnd, nil)
		_, _ = io.Copy(io.Discard, input)
	} else if err == nil {
		p.Close()
	}
}

func (d *Desk) control(ctx context.Context, req controlRequest) error {
	if req.Signal != "" && unix.SignalNum(req.Signal) == 0 {
		return fmt.Errorf("%w: %.40q", sandbox.ErrNoSignal, req.Signal)
	}
	found, _ := d.running.Load(req.ID)
	switch p, running := found.(*attended); {
	case !running:
	case req.Kill:
		p.kill()
	case req.Resize != nil:
		return p.Resize(ctx, *req.Resize)
	default:
		return p.Signal(ctx, req.Signal)
	}
	return nil
}

// gate holds writes back until it is open.
type gate struct {
	open <-chan struct{}
	to   io.Writer
}

func (g gate) Write(p []byte) (int, error) {
	<-g.open
	return g.to.Write(p)
}

// errCutOff is not io.ErrUnexpectedEOF, so that it cannot pass for the end of the data, or for a fault in it.
var errCutOff = errors.New("the caller gave up")

// frameReader reads a call's data, up to frameEnd.
type frameReader struct {
	wire   *wire
	unread []byte
	err    error
}

func (r *frameReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 && r.err == nil {
		switch kind, payload, err := r.wire.receive(); {
		case err == nil && kind == frameData:
			r.unread = payload
		case err == nil && kind == frameEnd:
			r.err = io.EOF
		default:
			r.err = errCutOff
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, r.err
}
