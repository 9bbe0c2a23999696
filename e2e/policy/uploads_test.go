package policy

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

const regional = `
contracts: contracts
tenants: {shop: {}, lab: {}, clinic: {}}
stores:
  blobs: {default: {region: us, dir: us/blobs}, eu: {region: eu, dir: eu/blobs}}
  evidence: {vault: {copies: [{region: eu, dir: eu/evidence}]}}
policy:
  version: v1
  ceilings:
    usual: {tenants: [shop, lab]}
    personal: {tenants: ["*"], data_classes: [personal], stores: {regions: [eu], blobs: eu, evidence: [vault]}}
`

// holds reports whether any file under a folder has the text in it.
func holds(t *testing.T, folder, text string) (found bool) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(path) // the server may have just removed it
			found = found || strings.Contains(string(data), text)
		}
		return nil
	}))
	return found
}

func TestADataClassStaysInTheStoresOfItsRegion(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("contracts/report.yaml", "agent_compute_contract: {input: {data_class: personal}}")
	w.Configure(regional)
	w.Sh(".", "for d in us/blobs eu/blobs eu/evidence; do mkdir -p $d && touch $d/.triplane-store; done")
	w.Up()
	w.Setenv("TRIPLANE_TENANT", "shop")

	const prints = "steps: [{name: show, run: cat $TRIPLANE_FILES/f}]\n"
	for way, class := range map[string]string{
		"by-input": "input: {data_class: personal}", "by-name": "contract: report", "inline": "agent_compute_contract: {input: {data_class: {default: personal}}}",
	} {
		private := "private " + way
		w.Write("f", private)
		evidence := w.Evidence(succeeds(t, w.RunJob(prints+"files: {f: {path: f}}\n"+class)).ID)
		assert.Equal(t, private, evidence.File("logs/show.stdout"))
		assert.Equal(t, events.Stores{Blobs: "eu", BlobsRegion: "eu", Evidence: "vault", EvidenceRegions: []string{"eu"}}, evidence.Run.Stores)
		assert.True(t, holds(t, w.Path("eu/blobs"), private) && holds(t, w.Path("eu/evidence"), private), way)
		assert.False(t, holds(t, w.Path("us"), private) || holds(t, w.Data, private), way)
	}

	// A client that says nothing of the job, as those of the last release do.
	upload := func(tenant, text string) string {
		api := w.Client()
		api.Tenant = tenant
		stored, err := api.Upload(t.Context(), strings.NewReader(text))
		require.NoError(t, err)
		return prints + "files: {f: {blob: '" + stored.Digest + "'}}\n"
	}
	job := upload("shop", "a catalogue")
	succeeds(t, w.RunJob(job))
	assert.Contains(t, refused(t, events.Invalid, try(w, job, "--input=data_class=personal")),
		"was uploaded to the store default, and the policy keeps this job's files in the store eu; upload it again, to /v1/blobs?data_class=personal")
	assert.Contains(t, refused(t, events.Invalid, try(w, job, "--tenant=lab")), "was not uploaded")
	succeeds(t, w.RunJob(upload("clinic", "a chart"), "--tenant=clinic", "--input=data_class=personal"))
	assert.False(t, holds(t, w.Path("us"), "a chart"), "all of that tenant's jobs have one store")

	w.Write("f", "misfiled")
	refused(t, events.AbovePolicy, try(w, prints+"files: {f: {path: f}}\ninput: {data_class: persnal}"))
	assert.False(t, holds(t, w.Path("us"), "misfiled") || holds(t, w.Path("eu"), "misfiled"))
}
