package compat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/surface"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// unpacked returns a world with a release's fixture in its working folder.
func unpacked(t *testing.T, release int) *harness.World {
	w := harness.New(t)
	file, err := filepath.Abs(fixtureOf(release))
	require.NoError(t, err)
	w.Sh(".", fmt.Sprintf("tar --no-same-owner -xzf %q", file))
	// The harness verifies each bundle by this key.
	w.Write(filepath.Join(filepath.Dir(w.Data), "key.pub"), w.Read("key.pub"))
	return w
}

func moveIn(w *harness.World) { w.Sh(".", `rmdir "$TRIPLANE_DATA_DIR"; mv data "$TRIPLANE_DATA_DIR"`) }

func eachRelease(t *testing.T, first int, test func(*testing.T, *harness.World, int)) {
	t.Parallel()
	require.GreaterOrEqual(t, releases(), firstThatKeeps, "a fixture is gone")
	for release := first; release <= releases(); release++ {
		t.Run(fmt.Sprint(release), func(t *testing.T) {
			t.Parallel()
			test(t, unpacked(t, release), release)
		})
	}
}

func TestEachReleasesBundleVerifies(t *testing.T) {
	eachRelease(t, 1, func(t *testing.T, w *harness.World, _ int) {
		bundle := harness.JSON[receipt.Bundle](w.Run("verify", "bundle", "--key", "key.pub", "--json").Exits(0))
		assert.Equal(t, bundle.Digest, bundle.Receipt.Run)
		assert.Contains(t, w.Run("evidence", "report", "bundle", "--key", "key.pub", "-o", "-").OK(), "The evidence holds")

		w.Sh("bundle", "chmod u+w patch.diff; echo +more >>patch.diff")
		assert.Contains(t, w.Run("verify", "bundle", "--key", "key.pub").Exits(1).Stderr, "patch.diff")
	})
}

func TestEachReleasesDataDirectoryOpensWhole(t *testing.T) {
	eachRelease(t, 1, func(t *testing.T, w *harness.World, release int) {
		moveIn(w)
		goesOn(t, w, release)
	})
}

func TestEachReleasesBackupIsRestoredWhole(t *testing.T) {
	eachRelease(t, firstThatKeeps, func(t *testing.T, w *harness.World, release int) {
		w.Run("restore", "backup").OK()
		goesOn(t, w, release)
	})
}

// goesOn reads each job that had ended, finishes the others, and uses what was kept.
func goesOn(t *testing.T, w *harness.World, release int) {
	w.Up("--listen=127.0.0.1:0")
	var said []json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(w.Read("jobs.json")), &said))
	assert.Len(t, harness.JSON[[]events.Status](w.Run("list", "--json")), len(said))
	jobs := map[string]events.Status{}
	for _, text := range said {
		var then events.Status
		require.NoError(t, json.Unmarshal(text, &then))
		if jobs[then.Name] = then; then.State.Final() {
			now := []byte(w.Run("status", then.ID, "--json").Stdout)
			assert.Empty(t, surface.Lost(valuesIn(t, "", text), valuesIn(t, "", now)), "the status of %s says what it said", then.Name)
			assert.Equal(t, then.EvidenceDigest, w.Evidence(then.ID).Digest)
		}
	}
	for _, state := range []events.State{events.Succeeded, events.Failed, events.Cancelled, events.TimedOut, events.Rejected} {
		assert.Equal(t, state, jobs[string(state)].State)
	}
	assert.Contains(t, w.Run("diff", jobs["failed"].ID).OK(), "+failed")
	assert.Contains(t, w.Run("evidence", "show", jobs["approval"].ID).OK(), "modified notes.txt")
	assert.Contains(t, w.Run("compare", jobs["rejected"].ID, jobs["failed"].ID).OK(), "These runs are comparable")

	w.Run("signal", jobs["signal"].ID, "go").OK()
	w.Run("approve", jobs["approval"].ID, "--digest", jobs["approval"].EvidenceDigest).OK()
	for _, name := range []string{"queued", "signal", "approval"} {
		status := succeeds(t, w, jobs[name].ID)
		assert.Equal(t, 1, status.Steps[0].Tries, name)
		assert.Equal(t, "first\n"+name+"\n", w.Evidence(status.ID).File("logs/show.stdout"), "its source and its checkpoint were read")
	}
	writeSource(w)
	assert.Equal(t, jobs["queued"].ID, w.Submit(noting("queued")), "the same job under its key is the first")

	if release >= firstThatKeeps {
		assert.Contains(t, w.Run("snapshot", "ls", "bench").OK(), jobs["archived"].Sandbox.Left.ID)
		resumed := succeeds(t, w, w.Submit(onBench("resumed", "cat kept /tmp/shelf/kept")))
		assert.Equal(t, "in the sandbox\non the drive\n", w.Run("logs", resumed.ID).OK())
		w.Setenv("TRIPLANE_TOKEN", w.Read("token"))
		assert.Contains(t, w.Run("--server", w.Noted("api.url"), "whoami").OK(), "reader")
	}
}

// valuesIn lists each value of a JSON document with its path.
func valuesIn(t *testing.T, path string, text json.RawMessage) (values []string) {
	var (
		fields map[string]json.RawMessage
		items  []json.RawMessage
	)
	switch text = bytes.TrimSpace(text); {
	case bytes.HasPrefix(text, []byte("{")):
		require.NoError(t, json.Unmarshal(text, &fields))
	case bytes.HasPrefix(text, []byte("[")):
		require.NoError(t, json.Unmarshal(text, &items))
	default:
		return []string{path + " = " + string(text)}
	}
	for name, field := range fields {
		values = append(values, valuesIn(t, path+"."+name, field)...)
	}
	for i, item := range items {
		values = append(values, valuesIn(t, fmt.Sprintf("%s[%d]", path, i), item)...)
	}
	return values
}
