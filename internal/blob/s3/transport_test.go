package s3

import (
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/config"
)

// misbehaving returns a store whose server does what no real one can be made to.
func misbehaving(t *testing.T, serve http.HandlerFunc) *Store {
	t.Parallel()
	server := httptest.NewServer(serve)
	t.Cleanup(server.Close)
	secret := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(secret, []byte("access:secret"), 0o600))
	at := config.S3{Endpoint: server.URL, Bucket: "bucket", Credential: "s3"}
	s, err := Open(&config.Config{Credentials: map[string]config.Credential{"s3": {FromFile: secret}}}, at, "")
	require.NoError(t, err)
	return s
}

func noSuchKey(w http.ResponseWriter) {
	w.WriteHeader(http.StatusNotFound)
	_, _ = io.WriteString(w, "<Error><Code>NoSuchKey</Code></Error>")
}

func TestAProxysNotFoundIsNoLostFile(t *testing.T) {
	s := misbehaving(t, http.NotFound)
	_, err := s.Open("file")
	require.Error(t, err)
	assert.False(t, blob.Lost(err))
}

func TestASilentServerIsGivenUpUntilItIsBack(t *testing.T) {
	var (
		back  atomic.Bool
		asked atomic.Int32
	)
	s := misbehaving(t, func(w http.ResponseWriter, r *http.Request) {
		if back.Load() {
			noSuchKey(w)
			return
		}
		if r.Method != http.MethodHead {
			asked.Add(1)
		}
		<-r.Context().Done()
	})
	var err error
	s.gate.next, err = newTransport(s.at, 200*time.Millisecond)
	require.NoError(t, err)

	for range 3 {
		_, err := s.Stat("file")
		require.ErrorContains(t, err, "the store is away")
		assert.False(t, blob.Lost(err))
	}
	assert.LessOrEqual(t, asked.Load(), int32(1), "after the first failure only probes are sent")
	back.Store(true)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		_, err := s.Stat("file")
		assert.ErrorIs(t, err, fs.ErrNotExist)
	}, time.Minute, time.Millisecond)
}
