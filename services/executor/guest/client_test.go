package guest

import (
	"bytes"
	"context"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// recorded is an agent that says the given bytes, whatever it is asked.
type recorded struct{ io.Reader }

func (recorded) Write(p []byte) (int, error) { return len(p), nil }
func (recorded) Close() error                { return nil }

func listenTo(t *testing.T, said []byte) *Client {
	c := NewClient(recorded{bytes.NewReader(said)}, time.Now, 1<<20)
	t.Cleanup(c.Close)
	return c
}

func answer(t testing.TB, data string, r reply) []byte {
	var said bytes.Buffer
	w := newWire(&said, 0)
	require.NoError(t, w.send(frameData, []byte(data)))
	require.NoError(t, w.sendValue(frameReply, r))
	return said.Bytes()
}

func TestClientHoldsTheAgentToTheLimit(t *testing.T) {
	_, err := listenTo(t, answer(t, "12345", reply{})).ReadFile(t.Context(), "/a", 4)
	assert.ErrorIs(t, err, sandbox.ErrTooLarge)
}

func TestClientTakesNoMoreChangesThanTheDiskCouldHold(t *testing.T) {
	var said, kept bytes.Buffer
	w := newWire(&said, 0)
	_, err := frameWriter{w, frameData}.Write(make([]byte, 20<<20))
	require.NoError(t, err)
	require.NoError(t, w.sendValue(frameReply, reply{}))
	require.ErrorIs(t, listenTo(t, said.Bytes()).Changes(t.Context(), &kept), sandbox.ErrTooLarge)
	assert.LessOrEqual(t, kept.Len(), 18<<20)
}

// stalled is a client whose agent does the given thing with its end, and never answers.
func stalled(t *testing.T, agent func(net.Conn)) *Client {
	ours, theirs := net.Pipe()
	go agent(theirs)
	c := NewClient(ours, time.Now, 0)
	c.patience = time.Millisecond
	failing := time.AfterFunc(20*time.Second, func() {
		t.Error("the client did not give up")
		c.Close()
	})
	t.Cleanup(func() { failing.Stop() })
	return c
}

func TestClientGivesUpOnAnAgentThatDoesNotRead(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := stalled(t, func(net.Conn) {}).Run(ctx, sandbox.Command{Argv: []string{"true"}})
	assert.ErrorIs(t, err, ErrLost)
}

func TestClientGivesUpOnAnAnswerThatNeverComes(t *testing.T) {
	c := stalled(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	_, err := c.ReadFile(t.Context(), "/a", 4)
	assert.ErrorIs(t, err, ErrLost)
}

func TestClientDropsAnAgentThatBreaksTheProtocol(t *testing.T) {
	for name, said := range map[string][]byte{
		"silence":          nil,
		"a cut frame":      {byte(frameData), 0, 0, 0, 9, 'a'},
		"a frame too long": answer(t, string(make([]byte, chunkSize+1)), reply{}),
		"a request":        {byte(frameRequest), 0, 0, 0, 0},
		"a garbled reply":  {byte(frameReply), 0, 0, 0, 1, 0xc1},
	} {
		assert.ErrorIs(t, listenTo(t, said).Changes(t.Context(), io.Discard), ErrLost, name)
	}
}

func FuzzClient(f *testing.F) {
	f.Add(answer(f, "1234", reply{}))
	f.Add(answer(f, "", reply{Failure: &failure{Message: "no", Cause: "too_large"}}))
	f.Fuzz(func(t *testing.T, said []byte) {
		content, err := listenTo(t, said).ReadFile(t.Context(), "/a", 4)
		require.LessOrEqual(t, len(content), 4)
		if err != nil {
			require.Empty(t, content)
		}
	})
}
