package guest

import (
	"bytes"
	"io"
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
	c := NewClient(recorded{bytes.NewReader(said)}, time.Now)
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
