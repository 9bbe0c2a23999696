package guest

import (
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
