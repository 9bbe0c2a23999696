//go:build tools

package dashboard

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// BenchmarkJobPage times a job with a log of 100 MB and a diff of 2,000 files, from a viewer's act until its result is drawn.
func BenchmarkJobPage(b *testing.B) {
	s := up(b, "")
	id := s.Submit(`
agent_compute_contract: {execution_plane: {limits: {log_size: 128MiB}}}
steps:
  - name: flood
    run: |
      echo ready; ` + harness.Hold + `
      yes "$(printf '\033[32mPASS\033[0m a line of a test run that is about as long as most of them are')" | head -c 100000000
      echo; echo the-needle; ` + harness.Hold + `
      for i in $(seq 2000); do seq -f "line %g of file $i" 50 >file-$i; done
`)
	page := s.signIn(b, s.token(b, "reader", events.RoleRead), jobPage(id))
	page.awaitText(".log-text", "ready")
	eval[bool](page, "(window.stall = 0, new PerformanceObserver(list => stall = Math.max(stall, ...list.getEntries().map(e => e.duration))).observe({type: 'longtask'}), true)")
	began := time.Now()
	s.Release()
	page.awaitText(".log-text", "the-needle")
	b.Logf("following 100 MB as it was written took %s, and the page's longest task %.0f ms", time.Since(began).Round(time.Millisecond), eval[float64](page, "stall"))

	timed := func(name, query, selector, text string, act func()) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				page.open(s.url + jobPage(id) + query)
				if act != nil {
					b.StopTimer()
					page.await(".log-text span, .diff-lines")
					b.StartTimer()
					act()
				}
				page.awaitText(selector, text)
			}
		})
	}
	timed("open-live-log", "?tab=logs", ".log-text", "the-needle", nil)
	s.Release()
	require.Equal(b, events.Succeeded, s.Await(id, harness.Final).State)
	timed("open-stored-log", "?tab=logs", ".log-text", "the-needle", nil)
	timed("find-last-line", "?tab=logs", ".log-text mark", "the-needle", func() { page.write(".stdout input", "THE-needle"+enter) })
	timed("open-overview", "", "ins", "line 50 of file 1", nil)
	timed("open-diff", "?tab=changes", "ins", "line 50 of file 1", nil)
	timed("filter-diff", "?tab=changes", "ins", "line 50 of file 1999", func() { page.write(".job-tools input", "file-1999") })
}
