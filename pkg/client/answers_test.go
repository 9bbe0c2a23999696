package client

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
)

// inMemory gives each request to a handler, so that a fuzzer needs no socket.
type inMemory struct{ http.Handler }

func (m inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	m.ServeHTTP(answer, r)
	return answer.Result(), nil
}

func clientOf(h http.Handler) *Client {
	return &Client{Server: "http://triplane.test", HTTP: &http.Client{Transport: inMemory{h}}}
}

func TestANameReachesItsOwnRouteWhateverItIs(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/jobs/{id}", func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, `{"id": %q}`, r.PathValue("id")) })
	for _, id := range []string{".", "..", "a/../b", "a?b#c", "50%"} {
		status, err := clientOf(mux).Status(t.Context(), id)
		require.NoError(t, err, id)
		require.Equal(t, id, status.ID)
	}
}

// A proxy may answer anything. A pause that it asks for is never negative, as one that overflowed would be.
func FuzzRetryAfter(f *testing.F) {
	f.Add("3", []byte(`{"code": "rate_limited", "message": "slow down"}`))
	f.Add("9999999999", []byte("<html>"))
	f.Fuzz(func(t *testing.T, after string, body []byte) {
		var refusal *events.Error
		require.ErrorAs(t, new(Client).failure(&http.Response{
			StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {after}}, Body: io.NopCloser(bytes.NewReader(body)),
		}), &refusal)
		require.Equal(t, events.RateLimited, refusal.Code)
		require.NotEmpty(t, refusal.Message)
		require.GreaterOrEqual(t, time.Duration(refusal.RetryAfter)*time.Second, time.Second)
	})
}

// Whatever a server sends, an export makes only plain files within its folder, and leaves none if it fails.
func FuzzExport(f *testing.F) {
	f.Add("logs/agent.stdout", "run.dsse.json", byte(tar.TypeReg), uint16(0))
	f.Add("../beside", "a", byte(tar.TypeReg), uint16(0))
	f.Add("a", "a/beside", byte(tar.TypeSymlink), uint16(0))
	f.Add("a", "b", byte(tar.TypeReg), uint16(1100))
	f.Fuzz(func(t *testing.T, first, second string, kind byte, cut uint16) {
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		if errors.Join(w.WriteHeader(&tar.Header{Name: first, Typeflag: kind, Linkname: ".."}), w.WriteHeader(&tar.Header{Name: second}), w.Close()) != nil {
			return
		}
		c := clientOf(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(archive.Bytes()[:max(archive.Len()-int(cut), 0)])
		}))
		parent := t.TempDir()
		failure := c.Export(t.Context(), "job", filepath.Join(parent, "bundle"))
		require.NoError(t, fs.WalkDir(os.DirFS(parent), ".", func(name string, entry fs.DirEntry, err error) error {
			if name != "." && name != "bundle" {
				require.NoError(t, failure, name)
				require.True(t, strings.HasPrefix(name, "bundle/") && (entry.IsDir() || entry.Type().IsRegular()), name)
			}
			if !utf8.ValidString(name) && entry.IsDir() {
				return fs.SkipDir // an fs.FS opens no such name
			}
			return err
		}))
	})
}
