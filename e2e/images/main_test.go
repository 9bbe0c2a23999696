// Package images tests, through the built binary, how jobs get OCI images. The tests that need no other program use a
// registry that stands in for one, and jobs that wait before their first command.
package images

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/oci"
	"github.com/triplane-run/triplane/internal/oci/ocitest"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestMain(m *testing.M) { harness.Main(m) }

var statusOf = harness.JSON[events.Status]

var try, refused = (*harness.World).TrySubmit, harness.Refused

// imageOf returns what intake recorded for a job.
func imageOf(t *testing.T, w *harness.World, id string) *events.Image {
	t.Helper()
	log, err := w.Client().History(t.Context(), id)
	require.NoError(t, err)
	return log[0].Request.Submit.Image
}

// tarOf makes every file a program.
func tarOf(t *testing.T, files map[string]string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		require.NoError(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(files[name]))}))
		_, err := w.Write([]byte(files[name]))
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return out.Bytes()
}

func filesOf(t *testing.T, s *ocitest.Store, digest string) []events.Blob {
	contents, err := oci.Inventory(t.Context(), s, digest)
	require.NoError(t, err)
	return contents.Files
}

func mediaTypeOf(t *testing.T, manifest []byte) string {
	var document struct{ MediaType string }
	require.NoError(t, json.Unmarshal(manifest, &document))
	return document.MediaType
}

// layoutOf returns the files of an OCI layout that holds one image, with no name.
func layoutOf(t *testing.T, s *ocitest.Store, digest string) map[string]string {
	files := map[string]string{
		"oci-layout": `{"imageLayoutVersion": "1.0.0"}`,
		"index.json": fmt.Sprintf(`{"schemaVersion": 2, "manifests": [{"mediaType": %q, "digest": %q, "size": %d}]}`, mediaTypeOf(t, s.Get(digest)), digest, len(s.Get(digest))),
	}
	for _, file := range filesOf(t, s, digest) {
		files[blobPath(file.Digest)] = string(s.Get(file.Digest))
	}
	return files
}

func blobPath(digest string) string { return "blobs/" + strings.Replace(digest, ":", "/", 1) }
