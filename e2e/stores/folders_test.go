package stores

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

func adopt(w *harness.World, dirs ...string) {
	for _, dir := range dirs {
		w.Sh(".", "mkdir -p "+dir+" && touch "+dir+"/.triplane-store")
	}
}

func TestEvidenceOutlastsARegionAndItsLog(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure(`
stores:
  blobs: {default: {region: eu, dir: working}}
  evidence:
    vault: {copies: [{region: eu, dir: eu}, {region: us, dir: us}, {region: ap, dir: ap}]}
`)
	adopt(w, "working", "eu", "us", "ap")
	server := w.Up()
	server.Await("the copies are whole")
	require.NoError(t, os.Rename(w.Path("ap"), w.Path("ap.away")))
	id := succeeded(t, w.RunJob("steps: [{name: greet, run: echo hello}]\nagent_compute_contract: {evidence_plane: {destination: vault}}"))
	assert.Equal(t, events.Stores{Blobs: "default", BlobsRegion: "eu", Evidence: "vault", EvidenceRegions: []string{"ap", "eu", "us"}}, w.Evidence(id).Run.Stores)

	assert.Contains(t, w.Run("evidence", "hold", id).Exits(2).Stderr, "needs a reason")
	assert.Contains(t, w.Run("evidence", "release", id).Exits(2).Stderr, "not held")
	w.Run("evidence", "hold", events.NewID(), "--reason", "a typo").Exits(2)
	hold := harness.JSON[events.Custody](w.Run("evidence", "hold", id, "--reason", "a dispute", "--json").Exits(0))
	assert.NotEmpty(t, hold.By)

	server.Stop().Exits(0)
	require.NoError(t, os.Rename(w.Path("ap.away"), w.Path("ap")))
	for _, lost := range []string{w.Path("eu"), w.Path("working"), filepath.Join(w.Data, "nats")} {
		require.NoError(t, os.RemoveAll(lost))
	}
	server = w.Up()
	server.Await("touch")
	assert.NoDirExists(t, w.Path("eu"))
	server.Stop().Exits(0)
	adopt(w, "working", "eu")
	w.Up().Await("the copies are whole")
	require.NoError(t, os.Rename(w.Path("us"), w.Path("us.away")))
	w.Run("status", id).Exits(2)
	assert.Equal(t, "hello\n", w.Evidence(id).File("logs/greet.stdout"))
	assert.Equal(t, []events.Custody{hold}, harness.JSON[[]events.Custody](w.Run("evidence", "holds", "--json")))

	w.Run("evidence", "release", id, "--reason", "settled").OK()
	assert.Empty(t, w.Run("evidence", "holds").OK())
	assert.Regexp(t, `(?s)held .*a dispute.*released .*settled`, w.Run("evidence", "holds", id).OK())
}

func TestAJobWaitsThroughARotation(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	assert.Contains(t, w.Run("key", "rotate").Exits(2).Stderr, "no key to rotate")
	server := w.Up()
	id := w.RunJob("steps: [{run: 'true'}]\nagent_compute_contract: {evidence_plane: {promote_if: [reviewer_approves]}}").ID
	old := w.Run("key").OK()

	current := w.Run("key", "rotate").OK()
	assert.NotEqual(t, old, current)
	assert.Equal(t, current, w.Run("key").OK())
	w.Run("approve", id, "--digest", w.Await(id, events.Status.Settled).EvidenceDigest).OK()
	succeeded(t, w.Await(id, harness.Final))
	w.Run("evidence", "export", id, "bundle").OK()
	all := w.Run("key", "--all").OK()
	assert.Equal(t, current+old, all)
	w.Run("verify", "bundle", "--key", w.Write("all.pub", all)).OK()
	for _, one := range []string{old, current} {
		assert.Contains(t, w.Run("verify", "bundle", "--key", w.Write("one.pub", one)).Exits(1).Stderr, "key --all")
	}

	server.Stop().Exits(0)
	require.NoError(t, os.Remove(filepath.Join(w.Data, "keys", "signing.key")))
	assert.Contains(t, w.Run("up").Stderr, "restore that key")
	w.Run("key", "rotate", "--replaces", "all.pub").OK()
	w.Up()
	assert.True(t, strings.HasSuffix(w.Run("key", "--all").OK(), all))
}
