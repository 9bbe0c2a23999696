//go:build tools

package bench

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// BenchmarkTenfoldQueued submits 200 and 2,000 `true` jobs while the only executor is drained, and then lets
// it run them all. Each round has a new deployment.
func BenchmarkTenfoldQueued(b *testing.B) {
	tenfold(b, 3, max(200 / *shrink, 2), func(c *bill) {
		w := harness.New(b)
		w.Patience = 10 * time.Minute
		server, api := w.Up(), w.Client()
		defer server.Stop()
		finish(b, api, trueJob()) // what only a first job costs would flatter the ratio
		executors, err := api.Executors(b.Context())
		require.NoError(b, err)
		_, err = api.Drain(b.Context(), executors[0].Name, events.Drain{})
		require.NoError(b, err)

		ids := make([]string, c.size)
		await := func(ids []string, condition func(events.Status) bool) {
			for _, id := range ids {
				w.Await(id, condition)
			}
		}
		// The queue keeps its order, so only its end is watched while the clock runs.
		last := ids[max(len(ids)-2*submitters, 0):]
		c.charge("take in", outlayOf(b, []int{server.PID()}, func() {
			atOnce(b, len(ids), func(i int) {
				status, err := api.Submit(b.Context(), trueJob())
				assert.NoError(b, err)
				ids[i] = status.ID
			})
			await(last, func(s events.Status) bool { return s.State == events.Queued && s.Reason != "" })
		}))
		c.charge("drain", outlayOf(b, []int{server.PID()}, func() {
			_, err = api.Resume(b.Context(), executors[0].Name)
			require.NoError(b, err)
			await(last, harness.Final)
			w.Eventually("no job is left", func() bool {
				o, err := api.Overview(b.Context(), time.Hour)
				require.NoError(b, err)
				require.Zero(b, o.Ended.Failed)
				return o.Ended.Succeeded == 1+len(ids)
			})
		}))
	})
}
