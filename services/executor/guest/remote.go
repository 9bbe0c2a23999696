package guest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/triplane-run/triplane/services/executor/guest/mux"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Remote is the caller's side of what only an open box does. It implements [sandbox.Interactive], without what
// only a driver can know of the limits, and trusts nothing that it is sent.
type Remote struct {
	session   *mux.Session
	heldUntil func() time.Time
	// These are as a Client has them.
	disk     int64
	patience time.Duration
	lastID   atomic.Uint64
}

// NewRemote speaks on a stream until that is closed.
func NewRemote(stream io.ReadWriteCloser, heldUntil func() time.Time) *Remote {
	return newRemote(stream, heldUntil, patience)
}

func newRemote(stream io.ReadWriteCloser, heldUntil func() time.Time, patience time.Duration) *Remote {
	return &Remote{session: mux.Dial(impatient{stream, patience}), heldUntil: heldUntil, patience: patience}
}

// NewOpenClient is NewClient for an agent whose [Machine] is Open. Closing the client ends both.
func NewOpenClient(stream io.ReadWriteCloser, heldUntil func() time.Time, disk int64) (*Client, *Remote) {
	r := NewRemote(stream, heldUntil)
	r.disk = disk
	return NewClient(struct {
		io.ReadWriter
		io.Closer
	}{r.session.Open(), stream}, heldUntil, disk), r
}

// Ended reports whether the stream has.
func (r *Remote) Ended() bool {
	select {
	case <-r.session.Done():
		return true
	default:
		return false
	}
}

// dial makes a request on a part of the stream of its own, which the client that it returns stands for.
func (r *Remote) dial(req openRequest) *Client {
	stream := r.session.Open()
	c := &Client{stream: stream, wire: newWire(stream, chunkSize), closed: make(chan struct{})}
	_ = c.wire.sendValue(frameRequest, req) // a broken stream fails the read as well
	return c
}

// call sends what in holds, if there is one, and writes the answer's data to out.
func (r *Remote) call(ctx context.Context, req openRequest, in io.Reader, out io.Writer) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c := r.dial(req)
	defer c.Close()
	defer context.AfterFunc(ctx, c.Close)()
	var size int64
	if req.Write {
		size = r.disk
	} else if req.Read != nil {
		size = req.Read.Limit
	}
	defer time.AfterFunc(allowance(r.patience, size), c.Close).Stop()
	if in != nil {
		// The other side stops listening once it has failed, and its reply says why.
		data := sink{to: frameWriter{c.wire, frameData}}
		if _, err := io.Copy(&data, in); err != nil && data.err == nil {
			return err
		}
		_ = c.wire.send(frameEnd, nil)
	}
	written := sink{to: out}
	_, err := c.await(&written, nil, c.Close)
	if err == nil {
		return nil
	}
	return cmp.Or(written.err, ctx.Err(), err)
}

// Start implements [sandbox.Interactive].
func (r *Remote) Start(ctx context.Context, cmd sandbox.Command) (sandbox.Process, error) {
	if len(cmd.Argv) == 0 {
		return nil, errors.New("the command names no program")
	}
	program := Program{Command: runRequest{Argv: cmd.Argv, Shell: cmd.Shell, Env: cmd.Env, Dir: cmd.Dir}, Input: cmd.Input, Terminal: cmd.Terminal}
	return r.Spawn(ctx, program, cmd.Stdout, cmd.Stderr)
}

// KillAll implements [sandbox.Interactive].
func (r *Remote) KillAll(ctx context.Context) error {
	return r.call(ctx, openRequest{KillAll: true}, nil, nil)
}

// WriteFiles implements [sandbox.Interactive].
func (r *Remote) WriteFiles(ctx context.Context, in io.Reader) error {
	return r.call(ctx, openRequest{Write: true}, in, nil)
}

// ReadFiles implements [sandbox.Interactive].
func (r *Remote) ReadFiles(ctx context.Context, w io.Writer, path string, limit int64) error {
	return r.call(ctx, openRequest{Read: &readRequest{Path: path, Limit: limit}}, nil, sandbox.Capped(w, limit))
}

// impatient is a stream that is closed if a write is not taken in time. Nothing else would end that write.
type impatient struct {
	io.ReadWriteCloser
	patience time.Duration
}

func (s impatient) Write(p []byte) (int, error) {
	defer time.AfterFunc(s.patience, func() { s.Close() }).Stop()
	return s.ReadWriteCloser.Write(p)
}
