//go:build linux && (amd64 || arm64)

package trap

import (
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEmptyingAQueueEndsThoughItIsKeptFull(t *testing.T) {
	socket, err := os.Open(os.DevNull)
	require.NoError(t, err)
	defer socket.Close()
	const flood = 1 << 20
	taken := 0
	q := queue{socket: socket, takeOne: func(int) error {
		if taken++; taken == flood {
			return io.EOF
		}
		return nil
	}}
	q.empty()
	assert.Greater(t, taken, mostOpen, "a full backlog is taken")
	assert.Less(t, taken, flood)
}
