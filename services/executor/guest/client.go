package guest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/internal/safepack"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// ErrLost marks a call that failed because the agent died, hung or broke the protocol. The stream is
// then closed, and the box can only be destroyed.
var ErrLost = errors.New("lost the guest agent")

const patience = 30 * time.Second

// Client is the executor's side of the stream. It trusts nothing that the agent sends. Its methods
// are those of a [sandbox.Box]: they are called one at a time, except that Close may interrupt any.
type Client struct {
	stream    io.Closer
	wire      *wire
	heldUntil func() time.Time
	disk      int64
	// patience is how long an agent has to take a request, or to answer a cancellation.
	patience time.Duration
	keptLast bool

	closing sync.Once
	closed  chan struct{}
}

// NewClient takes over a stream to an agent whose box has so many bytes of disk, and passes the lease on to it until Close.
func NewClient(stream io.ReadWriteCloser, heldUntil func() time.Time, disk int64) *Client {
	const largest = 1 << 50 // beyond any machine, and short of an overflow
	c := &Client{
		stream: stream, wire: newWire(stream, chunkSize), heldUntil: heldUntil, disk: min(disk, largest),
		patience: patience, closed: make(chan struct{}),
	}
	go c.keepLease()
	return c
}

// Close ends the stream, upon which the agent exits.
func (c *Client) Close() {
	c.closing.Do(func() {
		close(c.closed)
		c.stream.Close()
	})
}

func (c *Client) keepLease() {
	for {
		left, err := c.sendLease()
		if err != nil {
			return
		}
		select {
		case <-c.closed:
			return
		case <-time.After(min(max(left/3, 20*time.Millisecond), 500*time.Millisecond)):
		}
	}
}

// sendLease sends a duration, because a guest's clock need not agree with the executor's.
func (c *Client) sendLease() (time.Duration, error) {
	left := time.Until(c.heldUntil())
	return left, c.wire.sendValue(frameLease, left)
}

// Prepare applies the layers and shows the views to the guest. It comes once, before any other call.
func (c *Client) Prepare(ctx context.Context, layers []layer.Layer) error {
	// A box that is not ready has nothing worth a graceful stop.
	defer context.AfterFunc(ctx, c.Close)()
	for i, l := range layers {
		if err := c.importLayer(l); err != nil {
			return cmp.Or(ctx.Err(), fmt.Errorf("apply layer %d: %w", i+1, err))
		}
	}
	_, err := c.call(ctx, request{Show: true}, nil, nil)
	return cmp.Or(ctx.Err(), err)
}

func (c *Client) importLayer(open layer.Layer) error {
	r, err := open()
	if err != nil {
		return err
	}
	defer r.Close()
	if err := c.wire.sendValue(frameRequest, request{Import: true}); err != nil {
		return c.lose(err)
	}
	data := sink{to: frameWriter{c.wire, frameData}}
	if _, err := io.Copy(&data, r); data.err != nil {
		return c.lose(data.err)
	} else if err != nil {
		return err
	}
	if err := c.wire.send(frameEnd, nil); err != nil {
		return c.lose(err)
	}
	_, err = c.await(nil, nil, func() {})
	return err
}

// Run is [sandbox.Box.Run], without what only a driver can know of the limits.
func (c *Client) Run(ctx context.Context, cmd sandbox.Command) (sandbox.Result, error) {
	if len(cmd.Argv) == 0 {
		return sandbox.Result{}, errors.New("the command names no program")
	}
	run := runRequest{Argv: cmd.Argv, Shell: cmd.Shell, Env: cmd.Env, Dir: cmd.Dir, Late: ctx.Err() != nil}
	return c.call(ctx, request{Run: &run}, cmd.Stdout, cmd.Stderr)
}

// ReadFile is [sandbox.Box.ReadFile].
func (c *Client) ReadFile(ctx context.Context, path string, limit int64) ([]byte, error) {
	var content bytes.Buffer
	if err := c.fetch(ctx, request{Read: &readRequest{Path: path, Limit: limit}}, &content, limit); err != nil {
		return nil, err
	}
	return content.Bytes(), nil
}

// Changes is [sandbox.Box.Changes]. After a failure the same changes are still owed.
func (c *Client) Changes(ctx context.Context, w io.Writer, under ...string) error {
	// Beside its content, a layer has a header for each of the files that the disk has room for.
	const smallDisksHeaders = 16 << 20
	err := c.fetch(ctx, request{Changes: &changesRequest{Under: under, KeptLast: c.keptLast}}, w, 2*c.disk+smallDisksHeaders)
	c.keptLast = err == nil
	return err
}

// fetch makes a call that no command's timeout covers. It bounds the answer's size and its time, since an
// agent whose kernel has been taken over could go on for ever.
func (c *Client) fetch(ctx context.Context, req request, w io.Writer, limit int64) error {
	allowed := allowance(c.patience, limit)
	late := time.AfterFunc(allowed, c.Close)
	_, err := c.call(ctx, req, sandbox.Capped(w, limit), nil)
	if !late.Stop() {
		err = c.lose(fmt.Errorf("its answer took over %v", allowed))
	}
	return cmp.Or(ctx.Err(), err)
}

// allowance is how long a call may take that moves up to so many bytes.
func allowance(patience time.Duration, size int64) time.Duration {
	const bytesPerSecond = 4 << 20 // well below an emulated machine's pace
	const largest = 1 << 50        // short of an overflow
	return 10*patience + time.Duration(min(max(size, 0), largest)/bytesPerSecond)*time.Second
}

// ask sends a request, and gives up on an agent that has stopped reading.
func (c *Client) ask(req request) error {
	defer time.AfterFunc(c.patience, c.Close).Stop()
	if req.Run != nil {
		if _, err := c.sendLease(); err != nil {
			return err
		}
	}
	return c.wire.sendValue(frameRequest, req)
}

// call makes a request, which is cancelled if ctx ends or a writer fails.
func (c *Client) call(ctx context.Context, req request, data, stderr io.Writer) (sandbox.Result, error) {
	if err := c.ask(req); err != nil {
		return sandbox.Result{}, c.lose(err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var giveUp *time.Timer
	sent := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(sent)
		giveUp = time.AfterFunc(c.patience, c.Close)
		_ = c.wire.send(frameCancel, nil) // a broken stream fails the read as well
	})
	defer func() {
		if !stop() {
			<-sent // or it might cancel the next call
			giveUp.Stop()
		}
	}()
	return c.await(data, stderr, cancel)
}

// await reads up to the reply even after a writer has failed, so that the stream stays usable.
func (c *Client) await(data, stderr io.Writer, cancel func()) (sandbox.Result, error) {
	sinks := map[frameKind]*sink{frameData: {to: data}, frameStderr: {to: stderr}}
	for {
		kind, payload, err := c.wire.receive()
		if err != nil {
			return sandbox.Result{}, c.lose(err)
		}
		if to, ok := sinks[kind]; ok {
			if _, err := to.Write(payload); err != nil {
				cancel()
			}
			continue
		}
		if kind != frameReply {
			return sandbox.Result{}, c.lose(fmt.Errorf("unexpected frame of kind %d", kind))
		}
		var answer reply
		if err := safepack.Unmarshal(payload, &answer); err != nil {
			return sandbox.Result{}, c.lose(err)
		}
		err = cmp.Or(sinks[frameData].err, sinks[frameStderr].err)
		if err == nil && answer.Failure != nil {
			err = answer.Failure
		}
		return answer.Result, err
	}
}

func (c *Client) lose(cause error) error {
	c.Close()
	return fmt.Errorf("%w: %w", ErrLost, cause)
}

// sink remembers its writer's first error, and writes nothing after it. With no writer it discards.
type sink struct {
	to  io.Writer
	err error
}

func (s *sink) Write(p []byte) (int, error) {
	if s.to != nil && s.err == nil {
		_, s.err = s.to.Write(p)
	}
	return len(p), s.err
}
