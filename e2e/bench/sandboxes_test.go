//go:build tools

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/triplane-run/triplane/e2e/harness"
)

// BenchmarkSandboxMemory weighs all the processes of an `up` before and after it starts jobs that sleep. So it counts each
// guest agent, its `sleep`, and the server's growth. One job has ended before, so both sides have a spare jail.
func BenchmarkSandboxMemory(b *testing.B) {
	const jobs = 8
	w := harness.New(b)
	w.Up()
	api := w.Client()
	weigh := func() (total float64) {
		w.Eventually("a spare jail is ready", func() bool { return w.Spare() != 0 })
		time.Sleep(rest)
		for _, process := range w.Running() {
			total += pss(b, process.PID)
		}
		return total
	}
	finish(b, api, trueJob())
	before := weigh()
	b.ReportMetric(0, "ns/op")
	for i := range jobs {
		startSleeper(b, w, api, i)
		if running := i + 1; running == 1 || running == jobs {
			each := (weigh() - before) / float64(running)
			b.Logf("%.1f MiB a sandbox with %d running, over %.1f MiB with none", each, running, before)
			b.ReportMetric(each, fmt.Sprint("MiB/sandbox-of-", running))
		}
	}
}
