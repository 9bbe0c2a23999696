package cleanup

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/oci/imports"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestAnImportIsKeptWhileANameOrAJobHasIt(t *testing.T) {
	f := setup(t)
	store := func(manifest string) events.Image {
		image := events.Image{Reference: "registry.test/" + manifest + ":1", Digest: events.BlobOf([]byte(manifest)).Digest, Imported: true, Store: named}
		_, err := f.stores.Image(events.DefaultTenant, image).PutBytes(content)
		require.NoError(t, err)
		return image
	}
	kept := func(after time.Duration, images ...events.Image) (kept []bool) {
		require.NoError(t, f.sweep(t.Context(), time.Now().Add(after)))
		for _, image := range images {
			kept = append(kept, hasFiles(f.stores.Image(events.DefaultTenant, image)))
		}
		return kept
	}
	withName, withJob, unwanted := store("name"), store("job"), store("unwanted")
	name := events.Import{Tenant: events.DefaultTenant, Image: withName}
	require.NoError(t, imports.Put(t.Context(), f.bus, name))
	waiting := f.job(events.Entry{Position: events.Position{Phase: events.PhaseWait}}).Ref
	_, err := f.blobs.Job(waiting).PutBytes([]byte("job"))
	require.NoError(t, err)

	assert.Equal(t, []bool{true}, kept(time.Minute, unwanted), "it may be about to get its name")
	assert.Equal(t, []bool{true, true, false}, kept(2*keepFor, withName, withJob, unwanted))
	require.NoError(t, imports.Remove(t.Context(), f.bus, name))
	require.NoError(t, f.blobs.Job(waiting).Remove())
	assert.Equal(t, []bool{false, false}, kept(2*keepFor, withName, withJob))
	left, err := f.blobs.Images(events.DefaultTenant)
	require.NoError(t, err)
	assert.Empty(t, left)
}
