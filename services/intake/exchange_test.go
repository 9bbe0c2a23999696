package intake

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// pipes is a listener in memory, so that a test's clock can skip the waits.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error   { close(p); return nil }
func (p pipes) Addr() net.Addr { return &net.UnixAddr{} }

// exchanged returns what a handler does, with a caller who has sent the headers of a body of three bytes.
func exchanged(t *testing.T, serve handler, caller func(net.Conn)) (err error) {
	synctest.Test(t, func(t *testing.T) {
		result, listener := make(chan error, 1), make(pipes)
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { result <- serve(newExchange(w, r)) })}
		go func() { _ = server.Serve(listener) }()
		defer server.Close()
		near, far := net.Pipe()
		defer near.Close()
		listener <- far
		_, err = fmt.Fprint(near, "POST / HTTP/1.1\r\nHost: triplane\r\nContent-Length: 3\r\n\r\n")
		require.NoError(t, err)
		go caller(near)
		err = <-result
	})
	return err
}

func TestACallerMayBeSlowAndMayNotStall(t *testing.T) {
	echoLate := func(w http.ResponseWriter, r *http.Request) error {
		body, err := io.ReadAll(r.Body)
		for range 2 {
			if err == nil {
				time.Sleep(10 * stall)
				_, err = flushing{w}.Write(body)
			}
		}
		return err
	}
	require.NoError(t, exchanged(t, echoLate, func(conn net.Conn) {
		for range 3 {
			time.Sleep(stall - time.Second)
			fmt.Fprint(conn, "x")
		}
		_, _ = io.Copy(io.Discard, conn)
	}), "a slow upload, and a quiet stream")
	require.ErrorIs(t, exchanged(t, echoLate, func(conn net.Conn) { fmt.Fprint(conn, "x") }), os.ErrDeadlineExceeded, "a body that stops")
	require.ErrorIs(t, exchanged(t, echoLate, func(conn net.Conn) { fmt.Fprint(conn, "xxx") }), os.ErrDeadlineExceeded, "an answer that is not read")
}
