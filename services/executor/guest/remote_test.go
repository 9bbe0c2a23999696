package guest

import (
	"bytes"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/services/executor/guest/mux"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// remoteTo returns a Remote whose agent answers every call with the given frames.
func remoteTo(t *testing.T, frames ...frameKind) *Remote {
	near, far := net.Pipe()
	t.Cleanup(func() { near.Close() })
	mux.Listen(far, func(stream *mux.Stream) {
		defer stream.Close()
		w := newWire(stream, requestSize)
		_, _, err := w.receive()
		for _, kind := range frames {
			if err == nil {
				err = w.sendValue(kind, reply{})
			}
		}
	})
	return NewRemote(near, time.Now)
}

func TestRemoteHoldsTheAgentToTheLimit(t *testing.T) {
	require.NoError(t, remoteTo(t, frameData, frameReply).ReadFiles(t.Context(), io.Discard, "/a", 1<<10))
	assert.ErrorIs(t, remoteTo(t, frameData, frameReply).ReadFiles(t.Context(), io.Discard, "/a", 4), sandbox.ErrTooLarge)
}

func TestRemoteDropsAnAgentThatBreaksTheProtocol(t *testing.T) {
	run := func(frames ...frameKind) error {
		p, err := remoteTo(t, frames...).Start(t.Context(), sandbox.Command{Argv: []string{"true"}})
		if err == nil {
			_, err = p.Wait()
		}
		return err
	}
	require.NoError(t, run(frameStarted, frameData, frameReply))
	for name, frames := range map[string][]frameKind{
		"silence":              nil,
		"no end":               {frameStarted, frameData},
		"an end with no start": {frameReply},
		"two starts":           {frameStarted, frameStarted, frameReply},
		"a request":            {frameStarted, frameRequest, frameReply},
	} {
		assert.ErrorIs(t, run(frames...), ErrLost, name)
	}
}

func TestRemoteGivesUpOnAnAgentThatStalls(t *testing.T) {
	for name, agent := range map[string]func(net.Conn){
		"it does not read":   func(net.Conn) {},
		"it does not answer": func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) },
	} {
		near, far := net.Pipe()
		go agent(far)
		r := newRemote(near, time.Now, time.Millisecond)
		_, err := r.Start(t.Context(), sandbox.Command{Argv: []string{"true"}})
		require.ErrorIs(t, err, ErrLost, name)
		require.ErrorIs(t, r.KillAll(t.Context()), ErrLost, name)
		require.ErrorIs(t, r.ReadFiles(t.Context(), io.Discard, "/a", 4), ErrLost, name)
		require.ErrorIs(t, r.WriteFiles(t.Context(), bytes.NewReader(make([]byte, 1<<20))), ErrLost, name)
		near.Close()
	}
}
