package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	lastID    atomic.Uint64
}

// NewRemote speaks on a stream until that is closed.
func NewRemote(stream io.ReadWriter, heldUntil func() time.Time) *Remote {
	return &Remote{session: mux.Dial(stream), heldUntil: heldUntil}
}

// NewOpenClient is NewClient for an agent whose [Machine] is Open. Closing the client ends both.
func NewOpenClient(stream io.ReadWriteCloser, heldUntil func() time.Time) (*Client, *Remote) {
	r := NewRemote(stream, heldUntil)
	return NewClient(struct {
		io.ReadWriter
		io.Closer
	}{r.session.Open(), stream}, heldUntil), r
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
	return r.call(ctx, openRequest{Read: &readRequest{Path: path, Limit: limit}}, nil, &cappedWriter{to: w, limit: limit})
}

// cappedWriter holds the agent to a limit that it was asked to keep.
type cappedWriter struct {
	to             io.Writer
	written, limit int64
}

func (w *cappedWriter) Write(p []byte) (int, error) {
	if w.written += int64(len(p)); w.written > w.limit {
		return 0, fmt.Errorf("%w of %d bytes", sandbox.ErrTooLarge, w.limit)
	}
	return w.to.Write(p)
}
