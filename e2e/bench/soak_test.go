//go:build tools

package bench

import (
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// BenchmarkSoak runs jobs of every kind on one `up` for ten minutes, and weighs the process whenever it has no job.
// The first third fills its bounded caches. The last third must then be no heavier than the second.
func BenchmarkSoak(b *testing.B) {
	const spells = 30
	w := harness.New(b)
	server := w.Up(harness.Watched)
	kinds := soakKinds(b, w)

	var jobs int
	gauges := []*gauge{
		{name: "PSS-MiB", slack: 0.1}, {name: "heap-goal-MiB", slack: 0.1}, {name: "descriptors", slack: 0.05}, {name: "goroutines", slack: 0.05},
	}
	for range spells {
		jobs += runEach(b, kinds, 10*time.Minute/spells/time.Duration(*shrink))
		time.Sleep(rest)
		metric := scrape(b, server.WatchURL())
		for i, value := range []float64{pss(b, server.PID()), metric("go_memstats_next_gc_bytes") / mib, metric("process_open_fds"), metric("go_goroutines")} {
			gauges[i].values = append(gauges[i].values, value)
		}
	}

	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(jobs), "jobs")
	for _, g := range gauges {
		var medians []float64
		for third := range slices.Chunk(g.values, spells/3) {
			medians = append(medians, percentile(third, 50))
		}
		b.Logf("%-14s medians of each third %.1f, of %.0f", g.name, medians, g.values)
		assert.LessOrEqual(b, medians[2], medians[1]*(1+g.slack), "%s grew", g.name)
	}
	assert.Empty(b, w.Leaks())
}

// gauge is something that must stay flat, give or take a share of itself.
type gauge struct {
	name   string
	slack  float64
	values []float64
}

// runEach gives each kind a producer of its own, which starts up to four jobs a second. It returns how many ran.
func runEach(b *testing.B, kinds []func(), length time.Duration) (jobs int) {
	var producers sync.WaitGroup
	counts := make([]int, len(kinds))
	for i, run := range kinds {
		producers.Go(func() {
			pace := time.Tick(250 * time.Millisecond)
			for end := time.Now().Add(length); time.Now().Before(end); <-pace {
				run()
				counts[i]++
			}
		})
	}
	producers.Wait()
	if b.Failed() {
		b.FailNow()
	}
	for _, count := range counts {
		jobs += count
	}
	return jobs
}

// soakKinds returns a function for each kind of job, which sees one to its end.
func soakKinds(b *testing.B, w *harness.World) []func() {
	api, ctx := w.Client(), b.Context()
	w.Write("source/a.txt", "a\n")
	kind := func(yaml string, ends events.State, meanwhile func(id string) error) func() {
		document, err := contract.Parse("job.yaml", []byte(yaml))
		require.NoError(b, err)
		return func() {
			job, _, err := api.Pack(ctx, document.Job, w.Dir)
			require.NoError(b, err)
			status, err := api.Submit(ctx, job)
			require.NoError(b, err)
			if meanwhile != nil {
				require.NoError(b, meanwhile(status.ID))
			}
			status = w.Await(status.ID, harness.Final)
			require.Equal(b, ends, status.State, "%s: %s", yaml, status.Message)
		}
	}
	return []func(){
		kind(`{source: {dir: source}, steps: [{run: echo b >>a.txt}], checks: [{run: grep -q b a.txt}]}`, events.Succeeded, nil),
		kind(`steps: [{run: "curl --fail https://denied.test"}]`, events.Failed, nil),
		kind(`steps: [{run: sleep 60, timeout: 100ms}]`, events.TimedOut, nil),
		kind(`steps: [{name: talk, run: seq 20000}]`, events.Succeeded, func(id string) error {
			w.Await(id, harness.Started("talk"))
			return api.Log(ctx, id, client.Log{Step: "talk", Stream: "stdout", Follow: true}, io.Discard)
		}),
		kind(`steps: [{name: nap, run: echo asleep; sleep 60}]`, events.Cancelled, func(id string) error {
			w.AwaitOutput(id, "nap", "asleep")
			_, err := api.Cancel(ctx, id, events.Cancel{})
			return err
		}),
		kind(`steps: [{approval: go on}, {sleep: 0s}]`, events.Succeeded, func(id string) error {
			_, err := api.Approve(ctx, id, events.Review{Digest: w.Await(id, events.Status.Settled).EvidenceDigest})
			return err
		}),
		kind(`steps: [{open: true}]`, events.Succeeded, func(id string) error {
			_, err := api.Exec(ctx, id, "", events.Exec{Run: contract.Command{Shell: "echo hello | tee a.txt"}}, client.Streams{Stdout: io.Discard})
			if err == nil {
				_, err = api.Close(ctx, id)
			}
			return err
		}),
	}
}

// scrape returns a function that finds a gauge among a process's metrics.
func scrape(b *testing.B, url string) func(name string) float64 {
	response, err := http.Get(url + "/metrics")
	require.NoError(b, err)
	defer response.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	require.NoError(b, err)
	return func(name string) float64 {
		require.Contains(b, families, name)
		return families[name].GetMetric()[0].GetGauge().GetValue()
	}
}
