package intake

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

// stall is how long a caller may leave one read or write hanging. A whole request has no bound, since an upload
// may be large and a stream lasts as long as its job.
const stall = time.Minute

// exchange is the two bodies of a request. Neither goes on once the request has ended, or its caller has stalled.
type exchange struct {
	http.ResponseWriter
	ctx     context.Context
	control *http.ResponseController
	// begun is set once the answer has.
	begun bool
}

func newExchange(w http.ResponseWriter, r *http.Request) (*exchange, *http.Request) {
	x := &exchange{ResponseWriter: w, ctx: r.Context(), control: http.NewResponseController(w)}
	if r.ContentLength != 0 {
		// This one is for a body that no handler reads, and that the server then waits for.
		_ = x.control.SetReadDeadline(time.Now().Add(stall))
		r.Body = requestBody{r.Body, x}
	}
	return x, r
}

// bounded does one read or write. Setting a deadline fails only where there is no connection to stall.
func (x *exchange) bounded(setDeadline func(time.Time) error, do func() (int, error)) (int, error) {
	if err := context.Cause(x.ctx); err != nil {
		return 0, err
	}
	_ = setDeadline(time.Now().Add(stall))
	n, err := do()
	if err == nil || errors.Is(err, io.EOF) {
		_ = setDeadline(time.Time{})
	}
	return n, err
}

func (x *exchange) Write(p []byte) (int, error) {
	return x.bounded(x.control.SetWriteDeadline, func() (int, error) {
		x.begun = true
		return x.ResponseWriter.Write(p)
	})
}

// FlushError is what http.ResponseController calls.
func (x *exchange) FlushError() error {
	_, err := x.bounded(x.control.SetWriteDeadline, func() (int, error) {
		x.begun = true
		return 0, x.control.Flush()
	})
	return err
}

func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }

type requestBody struct {
	io.ReadCloser
	of *exchange
}

func (b requestBody) Read(p []byte) (int, error) {
	return b.of.bounded(b.of.control.SetReadDeadline, func() (int, error) { return b.ReadCloser.Read(p) })
}
