// Package pulls tests how an image gets to an executor: the wait for it, and what may happen meanwhile.
package pulls

import (
	"archive/tar"
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/oci/ocitest"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestMain(m *testing.M) { harness.Main(m) }

// echoLayer has this machine's echo, and the libraries that it loads.
func echoLayer(t *testing.T) []byte {
	echo, err := exec.LookPath("echo")
	require.NoError(t, err)
	libraries, _ := exec.Command("ldd", echo).Output() // it fails for a static program
	files := fstest.MapFS{}
	for _, name := range append(regexp.MustCompile(`/\S+`).FindAllString(string(libraries), -1), echo) {
		content, err := os.ReadFile(name)
		require.NoError(t, err)
		files[name[1:]] = &fstest.MapFile{Data: content, Mode: 0o755}
	}
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	require.NoError(t, w.AddFS(files))
	require.NoError(t, w.Close())
	return layer.Bytes()
}

// registry has one image. It sends half of its layer, and the rest only after release.
type registry struct {
	ocitest.Store
	image, layer string
	release      func()
	// begun counts the downloads of the layer, and dropped those that the client gave up.
	begun, dropped atomic.Int32
}

func newRegistry(t *testing.T) *registry {
	layer, released := echoLayer(t), make(chan struct{})
	packed := ocitest.Gzip(layer)
	r := &registry{layer: events.BlobOf(packed).Digest, release: sync.OnceFunc(func() { close(released) })}
	r.Tag("1", r.Image(nil, layer))
	r.image = ocitest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if path.Base(request.URL.Path) != r.layer || r.Get(r.layer) == nil {
			r.ServeHTTP(w, request)
			return
		}
		r.begun.Add(1)
		_, _ = w.Write(packed[:len(packed)/2])
		_ = http.NewResponseController(w).Flush()
		select {
		case <-released:
			_, _ = w.Write(packed[len(packed)/2:])
		case <-request.Context().Done():
			r.dropped.Add(1)
		}
	})) + "/echo:1"
	t.Cleanup(r.release)
	return r
}

func jobOn(image string) string {
	return fmt.Sprintf("image: %s\nsteps: [{name: say, run: [echo, said]}]\n", image)
}

// importEcho imports an OCI layout, under a name in a registry that has nothing.
func importEcho(t *testing.T, w *harness.World) (name string) {
	name = ocitest.Serve(t, &ocitest.Store{}) + "/echo:1"
	var store ocitest.Store
	index := store.Get(store.Index(store.Build(ocitest.Platform, nil, echoLayer(t))))
	w.Write("layout/index.json", string(index))
	var save func(document []byte)
	save = func(document []byte) {
		for _, found := range regexp.MustCompile(`"digest":"(sha256:(\w+))"`).FindAllSubmatch(document, -1) {
			file := store.Get(string(found[1]))
			w.Write("layout/blobs/sha256/"+string(found[2]), string(file))
			save(file)
		}
	}
	save(index)
	w.Run("image", "import", "layout", name).OK()
	return name
}

// trees lists what the executors' caches hold, whole or not.
func trees(w *harness.World) []string {
	found, _ := filepath.Glob(filepath.Join(w.Data, "executors/*/images/*")) // the pattern is well formed
	return found
}

func succeeds(t *testing.T, w *harness.World, id string) {
	t.Helper()
	status := w.Await(id, harness.Final)
	require.Equal(t, events.Succeeded, status.State, status.Message)
}
