//go:build tools && linux

package bench

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
)

// BenchmarkIdleMemory weighs `up` and all its processes, with any sandbox that it has prepared: when it has
// just started, when it has run jobs, and when it has rested after them. Nothing else runs the program meanwhile, so none of its
// pages is counted as somebody else's.
func BenchmarkIdleMemory(b *testing.B) {
	w := harness.New(b)
	w.Up()
	b.ReportMetric(0, "ns/op")
	weigh := func(when string, after time.Duration) {
		time.Sleep(after / time.Duration(*shrink))
		var sizes []float64
		for range 9 {
			time.Sleep(rest)
			var pids []int
			for _, p := range w.Running() {
				pids = append(pids, p.PID)
			}
			require.NotEmpty(b, pids)
			sizes = append(sizes, pss(b, pids...))
		}
		b.ReportMetric(percentile(sizes, 50), when+"-MiB")
		b.Logf("%-12s p50 %5.1f MiB   min %5.1f   max %5.1f   in %d processes",
			when, percentile(sizes, 50), percentile(sizes, 0), percentile(sizes, 100), len(w.Running()))
	}
	weigh("new", 10*time.Second)
	api := w.Client()
	for range 500 / *shrink {
		finish(b, api, trueJob())
	}
	weigh("after-jobs", 0)
	weigh("rested", 20*time.Second)
}
