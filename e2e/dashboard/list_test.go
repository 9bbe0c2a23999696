//go:build tools

package dashboard

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/joblog/logtest"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

const natsOnLoopback = "--nats-listen=127.0.0.1:0"

// enqueue submits a job that needs no local file, and returns its id.
func enqueue(t testing.TB, as *client.Client, yaml string) string {
	t.Helper()
	file, err := contract.Parse("job.yaml", []byte(yaml))
	require.NoError(t, err)
	status, err := as.Submit(t.Context(), file.Job)
	require.NoError(t, err)
	return status.ID
}

// settled returns a job once it has ended or waits for a person, and has its place in the list.
func (s *site) settled(t testing.TB, as *client.Client, yaml string) events.Status {
	t.Helper()
	status, err := as.Wait(t.Context(), enqueue(t, as, yaml))
	require.NoError(t, err)
	s.AwaitListed(status.ID)
	return status
}

// seed stores finished jobs named old-0 and up, as a scheduler would have. One in ten has failed.
func (s *site) seed(t testing.TB, jobs int) {
	b := s.Bus()
	defer b.Close()
	start := time.Now().Add(-50 * time.Minute)
	for n := range jobs {
		j := logtest.Job{Name: fmt.Sprint("old-", n), By: "token:nightly", At: start.Add(45 * time.Minute / time.Duration(jobs) * time.Duration(n))}
		if n%10 == 0 {
			j.State = events.Failed
		}
		logtest.Store(t, b, j)
	}
}

// awaitNames waits until a list has just these jobs, in this order.
func (b *tab) awaitNames(list string, names ...string) {
	b.t.Helper()
	b.until(shown(list+" .jobs-name") + ".map(e => e.textContent).join(' ') === " + quote(strings.Join(names, " ")))
}

func olds(from, downTo int) (names []string) {
	for n := from; n >= downTo; n-- {
		names = append(names, fmt.Sprint("old-", n))
	}
	return names
}

func TestToolTheListOfJobs(t *testing.T) {
	t.Parallel()
	s := up(t, "tenants: {other: {}}\n"+openPolicy, natsOnLoopback)
	ci := &client.Client{Server: s.url, Token: s.token(t, "ci", events.RoleSubmit)}
	ann := &client.Client{Server: s.url, Token: s.token(t, "ann", events.RoleSubmit, events.RoleReview)}
	fix := s.settled(t, ci, `name: fix-rounding
labels: {team: shop, issue: "4312"}
steps: [{name: agent, run: "seq 12 >price.js"}]
checks: [{name: unit, run: "true"}, {name: lint, run: "true"}]
agent_compute_contract: {evidence_plane: {promote_if: [reviewer_approves]}}`)
	s.seed(t, 60)
	b := s.signIn(t, ann.Token, "/ui/")

	// What waits for the viewer comes first, however far down the list it is. Their own work does not wait for them.
	b.awaitNames("#reviews", "fix-rounding")
	b.awaitNames("#jobs", olds(59, 10)...)
	own := s.settled(t, ann, "name: own\n"+needsApproval)
	deploy := s.settled(t, ci, "name: deploy\nsteps: [{approval: Is the feed right?}]")
	b.awaitNames("#reviews", "fix-rounding", "deploy")
	assert.Equal(t, "(2) Jobs · Triplane", eval[string](b, "document.title"))

	// New jobs push none off the page, so none falls between two pages.
	b.awaitNames("#jobs", slices.Concat([]string{"deploy", "own"}, olds(59, 10))...)
	b.click("button", "Older")
	b.awaitNames("#jobs", append(olds(9, 0), "fix-rounding")...)
	b.click("button", "Newer")
	b.awaitNames("#jobs", slices.Concat([]string{"deploy", "own"}, olds(59, 12))...)

	// A row changes where it is, and keeps the focus.
	row := `#jobs [data-job="` + own.ID + `"]`
	eval[bool](b, shown(row+" a")+"[0].focus() ?? true")
	_, err := ann.Cancel(t.Context(), own.ID, events.Cancel{})
	require.NoError(t, err)
	b.awaitText(row+" .badge", "cancelled")
	assert.Equal(t, "own", eval[string](b, "document.activeElement.textContent"))

	// Filters are in the address, and hold for what comes later too.
	b.press("/")
	b.write("#search:focus", "OLD-5"+enter)
	b.awaitNames("#jobs", append(olds(59, 50), "old-5")...)
	b.choose("#state", "failed")
	b.awaitNames("#jobs", "old-50")
	s.settled(t, ci, "name: old-5-passes\nsteps: [{sleep: 1ms}]")
	s.settled(t, ci, "name: broken\nsteps: [{run: 'true'}]\nchecks: [{name: unit, run: 'false'}]")
	s.settled(t, ci, "name: old-5-fails\nsteps: [{run: 'false'}]")
	b.awaitNames("#jobs", "old-5-fails", "old-50")
	do(b, chromedp.Reload())
	b.awaitNames("#jobs", "old-5-fails", "old-50")
	b.write("#search", "team=nobody")
	b.awaitText("#jobs", "No job matches")

	// Markup in what a submitter wrote stays text.
	const markup = "<img src=x onerror=alert(1)>"
	b.open(s.url + "/ui/?search=token:ci")
	marked := s.settled(t, ci, "name: marked\nlabels: {note: '"+markup+"'}\nsteps: [{approval: \""+markup+"\\u202e\"}]")
	b.awaitText(`#reviews [data-job="`+marked.ID+`"] .jobs-state`, markup+"‹U+202E›")
	b.awaitText(`#reviews [data-job="`+marked.ID+`"] .tag`, markup)
	assert.Empty(t, b.texts("main img"))

	// An approval elsewhere takes a job out of those that wait.
	_, err = ann.Approve(t.Context(), deploy.ID, events.Review{Digest: deploy.EvidenceDigest})
	require.NoError(t, err)
	b.awaitNames("#reviews", "fix-rounding", "marked")

	// The keyboard alone leads from a row to its comparison.
	for _, id := range []string{fix.ID, marked.ID} {
		eval[bool](b, shown(`#reviews [data-job="`+id+`"] input`)+"[0].focus() ?? true")
		b.press(" ")
	}
	b.look("jobs")
	b.click("a", "Compare")
	b.until("location.pathname + location.search === " + quote("/ui/compare?job="+fix.ID+"&job="+marked.ID))
	eval[bool](b, "history.back() ?? true")
	b.awaitNames("#reviews", "fix-rounding", "marked")
	b.press(kb.Tab + kb.Tab + enter)
	b.until("location.pathname === " + quote("/ui/jobs/"+fix.ID))
}

// BenchmarkTenThousandJobs times pages from their address to their content. The first visit after a start is apart,
// since intake then reads every status of the last day.
func BenchmarkTenThousandJobs(b *testing.B) {
	for name, config := range map[string]string{"in-nats": "history: {keep_recent: 20000}", "archived": ""} {
		b.Run(name, func(b *testing.B) {
			s := up(b, config, natsOnLoopback)
			s.settled(b, s.operator, "name: oldest\n"+needsApproval)
			s.seed(b, 10_000)
			s.server.Stop()
			s = serve(s.World) // cleanup archives soon after a start
			if config == "" {
				s.Eventually("the old jobs are archived", func() bool {
					files, _ := filepath.Glob(filepath.Join(s.Data, "blobs", "default", "history", "*"))
					return len(files) >= 9
				})
			}
			tab := s.signIn(b, s.operator.Token, "/ui/none")
			for _, page := range []struct{ name, path, selector, text string }{
				{"first", "/ui/", "#reviews", "oldest"},
				{"jobs", "/ui/", "main:has(#reviews a) #jobs", "old-9999"},
				{"failed", "/ui/?state=failed", "#jobs", "old-9990"},
				{"search-oldest", "/ui/?search=oldest", "#jobs", "oldest"},
				{"fleet", "/ui/fleet?window=6h", ".plot-legend", "9,000"},
			} {
				var times []time.Duration
				for n := 0; n == 0 || n < 5 && page.name != "first"; n++ {
					began := time.Now()
					tab.open(s.url + page.path)
					tab.awaitText(page.selector, page.text)
					times = append(times, time.Since(began))
				}
				slices.Sort(times)
				b.ReportMetric(float64(times[len(times)/2].Milliseconds()), page.name+"-ms")
			}
		})
	}
}
