package natsd

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// damagedStore has a stream of so many messages that has lost the checksum of its settings, which is
// the last file that a new stream gets.
func damagedStore(t *testing.T, messages int) (options Options, stream string) {
	t.Helper()
	options = Options{Dir: t.TempDir(), Log: zerolog.Nop()}
	s, err := Start(options)
	require.NoError(t, err)
	conn, err := nats.Connect("", s.InProcess()...)
	require.NoError(t, err)
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "ledger"})
	require.NoError(t, err)
	for range messages {
		_, err = js.Publish(t.Context(), "ledger", []byte("entry"))
		require.NoError(t, err)
	}
	conn.Close()
	s.Stop()

	stream = filepath.Join(options.Dir, "jetstream/$G/streams/ledger")
	require.NoError(t, os.Remove(filepath.Join(stream, "meta.sum")))
	return options, stream
}

func TestServerDoesNotStartWithoutAStreamThatHasMessages(t *testing.T) {
	t.Parallel()
	options, stream := damagedStore(t, 1)
	_, err := Start(options)
	require.ErrorContains(t, err, stream)
	assert.DirExists(t, stream)
}

func TestServerRemovesAStreamThatACrashLeftHalfMade(t *testing.T) {
	t.Parallel()
	options, stream := damagedStore(t, 0)
	s, err := Start(options)
	require.NoError(t, err)
	defer s.Stop()
	assert.NoDirExists(t, stream)
}

func TestServerNamesABadAddress(t *testing.T) {
	t.Parallel()
	_, err := Start(Options{Dir: t.TempDir(), Listen: "nowhere"})
	require.ErrorContains(t, err, `"nowhere" is not host:port`)
}
