package stores

import (
	"io/fs"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/pkg/events"
)

// FuzzKeys wants a key that an executor names to count as a job's, or an image's, only if it is a file in that very bucket.
func FuzzKeys(f *testing.F) {
	id, image := strings.Repeat("a", 20), events.Image{Imported: true, Digest: blob.Empty.Digest}
	sum := strings.TrimPrefix(image.Digest, digestPrefix)
	for _, key := range []string{"acme/jobs/" + id + "/network.a.1.0", "acme/checkpoints/" + id + "/..", "acme/images/" + sum + "/" + sum} {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		var folders []string
		if job, ok := Owner(key); ok {
			folders = []string{path.Join(job.Tenant, jobs, job.ID), path.Join(job.Tenant, checkpoints, job.ID)}
		} else if OfImage(key, "acme", &image) {
			folders = []string{path.Join("acme", images, sum)}
		} else {
			return
		}
		require.Contains(t, folders, path.Dir(key))
		require.True(t, fs.ValidPath(key))
		require.Equal(t, key, (&url.URL{Path: key}).EscapedPath(), "a server has nothing to decode")
	})
}
