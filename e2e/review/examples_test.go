package review

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/git/gittest"
	"github.com/triplane-run/triplane/pkg/events"
)

// copyExample copies an example's files into a folder of the world.
func copyExample(t *testing.T, w *harness.World, name, dir string) {
	t.Helper()
	for path, content := range gittest.Read(t, filepath.Join(harness.Project(t), "examples", name)) {
		if !strings.HasPrefix(path, "shop.git/") { // left by somebody who ran it
			w.Write(filepath.Join(dir, path), content)
		}
	}
}

func TestTheFeedImportExample(t *testing.T) {
	t.Parallel()
	imported := func(count string) reply {
		return reply{keep: true, status: http.StatusCreated, body: `{"imported": ` + count + `}`}
	}
	store := newReceiver(t, imported("3"), imported("31"))
	w := harness.New(t)
	copyExample(t, w, "feed-import", ".")
	w.Configure(strings.ReplaceAll(w.Read("triplane.yaml"), "https://shop.example.com", store.url))
	w.Setenv("SHOP_TOKEN", "the-shop-s-token")
	w.Up()
	run := func(code int, flags ...string) events.Status {
		return statusOf(w.Run(append([]string{"run", "job.yaml", "--json"}, flags...)...).Exits(code))
	}

	status := run(3)
	assert.JSONEq(t, `{"products":3}`, string(status.Output))
	feed := w.Run("artifact", status.ID, "out/feed.json").OK()
	assert.JSONEq(t, `[{"sku":"KET-100","name":"Kettle","cents":2490},{"sku":"MUG-210","name":"Mug, \"large\"","cents":650},
		{"sku":"TOA-305","name":"Toaster","cents":3900}]`, feed)
	assert.Empty(t, store.received())
	w.Run("approve", status.ID).OK()
	succeeds(t, w, status.ID)
	assert.Equal(t, status.ID, run(0).ID)
	require.Len(t, store.received(), 1)
	assert.Equal(t, feed, store.received()[0].body)
	assert.Equal(t, "Bearer the-shop-s-token", store.received()[0].header.Get("Authorization"))

	miscounted := run(3, "--input", "batch=18").ID
	w.Run("approve", miscounted).OK()
	ends(t, w, miscounted, events.ReasonStepFailed)

	w.Write("feed.csv", w.Read("feed.csv")+"KET-100,Kettle,free\n")
	complaints := w.Evidence(run(1, "--input", "batch=19").ID).File("logs/validate.stderr")
	assert.Equal(t, "line 5: KET-100 is there twice\nline 5: \"free\" is not a price\n", complaints)
	assert.Equal(t, []string{"/imports", "/imports", "/imports/" + miscounted + "-import/withdraw"}, store.paths())
}

func TestTheFormulasExample(t *testing.T) {
	t.Parallel()
	w := up(t, mirrors)
	copyExample(t, w, "formulas", ".")
	run := func(code int) events.Status { return statusOf(w.Run("run", "job.yaml", "--json").Exits(code)) }

	status := run(0)
	assert.JSONEq(t, `{"orders":3,"cents":16280}`, string(status.Output))
	assert.Equal(t, "order,total\n1001,1790\n1002,7020\n1003,7470\n", w.Run("artifact", status.ID, "totals.csv").OK())
	formulas := w.Read("formulas.awk")
	assert.Equal(t, events.BlobOf([]byte(formulas)).Digest, w.Evidence(status.ID).Run.Inputs.Files["formulas.awk"])

	newShop(w, shop)
	m := newRemote(t, w, "").as("one.test")
	w.Write("formulas.awk", formulas+`BEGIN { system("`+m.visit()+`") }`+"\n")
	blocked := w.Evidence(run(0).ID).Run.Blocked
	require.NotEmpty(t, blocked)
	assert.Equal(t, "one.test", blocked[0].Host)
	assert.Zero(t, m.count(fetches))

	w.Write("formulas.awk", strings.Replace(formulas, "* 0.1", "* 10", 1))
	assert.Equal(t, events.ReasonCheckFailed, run(1).Reason)

	w.Write("formulas.awk", formulas+"BEGIN { while (1) n++ }\n")
	w.Write("job.yaml", strings.Replace(w.Read("job.yaml"), "timeout: 30s", "timeout: 100ms", 1))
	assert.Equal(t, events.ReasonStepTimeout, run(1).Reason)
}
