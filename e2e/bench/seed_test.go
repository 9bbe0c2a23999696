//go:build tools

package bench

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/events"
)

// recent is how many finished jobs cleanup leaves in NATS: the default, unless the benchmark is shrunk.
func recent() int { return max(1000 / *shrink, 20) }

// seeded returns a running deployment with so many finished jobs. They are copies of ten real ones, published to
// NATS as the scheduler does it and then archived by the program itself.
func seeded(b *testing.B, jobs int) *deployment {
	d := &deployment{World: harness.New(b), b: b}
	d.Patience = 20 * time.Minute
	history := fmt.Sprintf("history: {keep_recent: %d}\n", recent())
	d.Configure(history + "nats: {sync_interval: 1m}") // only while seeding
	d.server = d.Up(listening...)
	// One job that never ends keeps NATS from simply dropping the start of its streams.
	d.Submit("steps: [{wait_for: never}]")
	d.ids = []string{d.RunJob("name: rare\nsteps: [{run: 'true'}]").ID}
	var originals []original
	for n := range 10 {
		status := d.RunJob(fmt.Sprintf("name: job%d\nlabels: {team: shop}\nsteps: [{run: 'echo %[1]d | tee file; test %[1]d != 0'}]", n))
		originals, d.ids = append(originals, d.original(status.ID)), append(d.ids, status.ID)
	}

	began := time.Now()
	js := d.connect()
	for n := len(d.ids); n < jobs; n++ {
		d.ids = append(d.ids, d.copy(js, originals[n%len(originals)], n%100 == 0 || n == jobs-1))
	}
	js.Conn().Close()
	published := time.Now()

	// Cleanup looks soon after a start, and otherwise once a minute.
	d.server.Stop()
	d.server = d.Up(listening...)
	js = d.connect()
	statuses, err := js.Stream(b.Context(), string(bus.Statuses))
	require.NoError(b, err)
	d.Eventually("all but the recent jobs and the waiting one are archived", func() bool {
		time.Sleep(time.Second)
		info, err := statuses.Info(b.Context())
		return err == nil && int(info.State.Msgs) <= recent()+1
	})
	js.Conn().Close()
	d.server.Stop()
	b.Logf("%d jobs, published in %s and archived %s later:\n%s", jobs, published.Sub(began).Round(time.Second),
		time.Since(published).Round(time.Second), d.Sh(d.Data, "du -sh nats blobs/default/history"))
	d.Configure(history)
	d.start()
	return d
}

var listening = []string{"--nats-listen", "127.0.0.1:0"}

func (d *deployment) connect() jetstream.JetStream {
	js, err := jetstream.New(d.NATS(), jetstream.WithDefaultTimeout(time.Minute))
	require.NoError(d.b, err)
	return js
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
// evidence is links to the original's. Acknowledgements would double the messages, so it awaits them only if told to.
func (d *deployment) copy(js jetstream.JetStream, o original, await bool) string {
	ref := events.Ref{Tenant: events.DefaultTenant, ID: events.NewID()}
	pairs := []string{o.id, ref.ID}
	for _, digest := range o.digests {
		pairs = append(pairs, digest, events.BlobOf([]byte(rand.Text())).Digest)
	}
	anew := strings.NewReplacer(pairs...)
	publish := func(subject, text string) (err error) {
		data := []byte(anew.Replace(text))
		if await {
			_, err = js.Publish(d.b.Context(), subject, data)
			return err
		}
		return js.Conn().Publish(subject, data)
	}
	var err error
	for i := range o.entries {
		err = errors.Join(err, publish(ref.LogSubject(), o.entries[i]), publish(ref.StatusSubject(), o.statuses[i]))
	}
	require.NoError(d.b, err)

	evidence := filepath.Join(d.Data, "evidence", ref.Tenant)
	files, err := os.ReadDir(filepath.Join(evidence, o.id))
	require.NoError(d.b, err)
	err = os.Mkdir(filepath.Join(evidence, ref.ID), 0o700)
	for _, file := range files {
		err = errors.Join(err, os.Link(filepath.Join(evidence, o.id, file.Name()), filepath.Join(evidence, ref.ID, file.Name())))
	}
	require.NoError(d.b, err)
	return ref.ID
}
