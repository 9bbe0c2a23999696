//go:build tools

package bench

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/events"
)

// By default, cleanup leaves so many finished jobs in NATS, and archives so many at a time.
const (
	recent = 1000
	batch  = 500
)

// seeded returns a running deployment with so many finished jobs. They are copies of ten real ones, published to
// NATS as the scheduler does it and then archived by the program itself.
func seeded(b *testing.B, jobs int) *deployment {
	d := &deployment{World: harness.New(b), b: b}
	d.Patience = 20 * time.Minute
	d.Configure("nats: {sync_interval: 1m}") // only while seeding
	d.server = d.Up("--nats-listen", "127.0.0.1:0")
	// One job that never ends keeps NATS from simply dropping the start of its streams.
	d.Submit("steps: [{wait_for: never}]")
	var originals []original
	for n := range 10 {
		status := d.RunJob(fmt.Sprintf("name: job%d\nlabels: {team: shop}\nsteps: [{run: 'echo %[1]d | tee file; test %[1]d != 0'}]", n))
		originals, d.ids = append(originals, d.original(status.ID)), append(d.ids, status.ID)
	}

	conn, err := nats.Connect(d.Read(filepath.Join(d.Data, "run", "nats.url")), nats.Token(d.Read(filepath.Join(d.Data, "run", "nats.token"))))
	require.NoError(b, err)
	js, err := jetstream.New(conn, jetstream.WithPublishAsyncErrHandler(func(_ jetstream.JetStream, _ *nats.Msg, err error) { b.Error(err) }))
	require.NoError(b, err)
	for n := len(d.ids); n < jobs; n++ {
		d.ids = append(d.ids, d.copy(js, originals[n%len(originals)]))
		if n%100 == 0 || n == jobs-1 {
			<-js.PublishAsyncComplete()
		}
	}
	conn.Close()

	began := time.Now()
	d.server.Stop()
	before := d.server.Stderr()
	d.start()
	if last := fmt.Sprintf(`"batch":%d,`, (jobs-recent)/batch); !strings.Contains(before, last) {
		d.Eventually("all are archived", func() bool { time.Sleep(time.Second); return strings.Contains(d.server.Stderr(), last) })
	}
	d.server.Stop()
	b.Logf("%d jobs, archived %s after the last was published:\n%s", jobs, time.Since(began).Round(time.Second), d.Sh(d.Data, "du -sh nats blobs/default/history"))
	d.Setenv("TRIPLANE_CONFIG", "")
	d.start()
	return d
}

// original is a job's messages, as if it had run an hour ago: each entry, and the status after it.
type original struct {
	id                string
	entries, statuses []string
	digests           []string
}

var digestForm = regexp.MustCompile(`sha256:[0-9a-f]{64}`)

func (d *deployment) original(id string) original {
	log, err := d.Client().History(d.b.Context(), id)
	require.NoError(d.b, err)
	o, j := original{id: id}, job.Job{Ref: events.Ref{Tenant: events.DefaultTenant, ID: id}}
	for _, entry := range log {
		entry.Time = entry.Time.Add(-time.Hour)
		j = j.With(&entry)
		data, err := events.Encode(entry)
		require.NoError(d.b, err)
		status, err := json.Marshal(j.Status())
		require.NoError(d.b, err)
		o.entries, o.statuses = append(o.entries, string(data)), append(o.statuses, string(status))
	}
	o.digests = slices.DeleteFunc(digestForm.FindAllString(strings.Join(o.entries, ""), -1), func(digest string) bool {
		return digest == events.BlobOf(nil).Digest
	})
	return o
}

// copy gives the new job digests of its own, so that the archive compresses no better than a real one. Its
// evidence is links to the original's.
func (d *deployment) copy(js jetstream.JetStream, o original) string {
	ref := events.Ref{Tenant: events.DefaultTenant, ID: events.NewID()}
	pairs := []string{o.id, ref.ID}
	for _, digest := range o.digests {
		pairs = append(pairs, digest, events.BlobOf([]byte(rand.Text())).Digest)
	}
	anew := strings.NewReplacer(pairs...)
	for i := range o.entries {
		for subject, data := range map[string]string{ref.LogSubject(): o.entries[i], ref.StatusSubject(): o.statuses[i]} {
			_, err := js.PublishAsync(subject, []byte(anew.Replace(data)))
			require.NoError(d.b, err)
		}
	}

	evidence := filepath.Join(d.Data, "evidence", ref.Tenant)
	files, err := os.ReadDir(filepath.Join(evidence, o.id))
	require.NoError(d.b, err)
	require.NoError(d.b, os.Mkdir(filepath.Join(evidence, ref.ID), 0o700))
	for _, file := range files {
		require.NoError(d.b, os.Link(filepath.Join(evidence, o.id, file.Name()), filepath.Join(evidence, ref.ID, file.Name())))
	}
	return ref.ID
}
