package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/e2e/harness"
)

func TestPromiseNothingIsLeftBehind(t *testing.T) {
	t.Parallel()
	harness.EachUser(t, func(t *testing.T, w *harness.World) {
		w.Up()
		id := w.Submit(`steps: [{run: touch a}, {name: hold, run: "setsid sleep 301 & sleep 300 & echo holding; wait"}]`)
		w.AwaitOutput(id, "hold", "holding")
		held := strings.Join(w.Leaks(), "\n")
		assert.Contains(t, held, "process")
		w.Run("cancel", id).OK()
		w.Await(id, harness.Final)
		assert.Empty(t, w.Leaks())
		assert.Equal(t, "confirmed", w.Evidence(id).Receipt.Cleanup.Sandboxes)
	})
}
