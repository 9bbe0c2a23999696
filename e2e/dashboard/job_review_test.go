//go:build tools

package dashboard

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/git/gittest"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

const price = `import { rates } from "./rates.js";

// Returns an order's total in cents, with tax.
export function total(order) {
  const net = order.lines.reduce((sum, line) => sum + line.cents * line.count, 0);
  return Math.floor(net * (1 + rates[order.country]));
}
`

const fixRounding = `
name: fix-rounding
labels: {issue: SHOP-4312}
identifiers: {model: example-1}
source: {git: shop}
agent_compute_contract:
  owner: checkout
  execution_plane: {network: {allow: ["api.model.test:%[1]s"]}}
  evidence_plane:
    scope: {paths: ["src/**", "report/**", CHANGELOG.md]}
    promote_if: [diff_within_scope, required_tests_pass, reviewer_approves]
setup: [{name: deps, run: "true"}]
steps:
  - name: agent
    run: |
      curl -s -d '{}' http://api.model.test:%[1]s/v1/messages
      curl -s http://telemetry.example.test/
      sed -i s/Math.floor/Math.round/ src/price.js
      echo '- Totals are rounded to the nearest cent.' >>CHANGELOG.md
      mkdir report; echo '<h1>2 totals changed</h1>' >report/totals.html
      echo 'Refunds use another path, which I did not test.' >"$TRIPLANE_RISKS"
checks:
  - {name: unit, run: grep -q Math.round src/price.js}
  - {name: lint, run: "! grep -rn console.log src"}
artifacts: [report]
promote: {action: shop-branch}
`

func jobPage(id string) string { return "/ui/jobs/" + id }

// offers selects each button that would send a request to the job.
const offers = ".job [aria-haspopup=dialog]"

// offered returns their texts.
func (b *tab) offered() []string {
	b.t.Helper()
	return b.texts(offers)
}

func (b *tab) goToTab(title string) {
	b.t.Helper()
	b.click(".job-tabs a", title)
	b.awaitText(".job-tabs [aria-current]", title)
}

// confirm answers the open dialog, and waits for it to close.
func (b *tab) confirm(answer string) {
	b.t.Helper()
	b.click("dialog button", answer)
	b.awaitGone("dialog")
}

func TestToolReviewAndApproval(t *testing.T) {
	t.Parallel()
	model := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(model.Close)
	port := model.URL[strings.LastIndex(model.URL, ":")+1:]
	w := harness.New(t)
	w.Repo("shop", harness.Files{"src/price.js": price, "CHANGELOG.md": "# Changes\n\n", ".gitignore": "report\n"})
	remote := httptest.NewServer(gittest.Handler(t, w.Dir, ""))
	t.Cleanup(remote.Close)
	w.Sh(".", "git clone -q --bare shop shop.git")
	w.Configure(`
gateway: {hosts: {api.model.test: 127.0.0.1}}
pools: {eu: {region: eu-west, rates: {currency: EUR, sandbox_hour: 9, cpu_hour: 4}}}
actions: {shop-branch: {git: {url: "` + remote.URL + `/shop.git", branch: "triplane/{job}"}}}
`)
	s := serve(w)
	job := s.RunJob(fmt.Sprintf(fixRounding, port))
	require.Equal(t, events.ForApproval, job.WaitingFor, job.Message)
	b := s.signIn(t, s.token(t, "reviewer", events.RoleReview), jobPage(job.ID))

	b.awaitText("ins", "return Math.round(net")
	assert.Equal(t, []string{"floor", "round"}, b.texts(".diff-line mark"))
	tiles := b.texts(".job-tile strong")
	assert.Regexp(t, `^2 of 2 passed; 2 files; \d denied; \d noted; Verified; [\d.]+ EUR$`, strings.Join(tiles, "; "))
	b.awaitText(".job-banner", "promoted by shop-branch")
	b.awaitText(".job-list li", "self-reported agent: Refunds use another path")
	assert.Equal(t, []string{"Control", "Execution", "Evidence"}, b.texts(".time-lanes .time-plane"))
	assert.Subset(t, b.texts(".time-span.execution b"), []string{"deps", "agent", "unit", "lint"})
	assert.Equal(t, []string{"seal"}, b.texts(".time-span.evidence b"))
	assert.Equal(t, []string{"review"}, b.texts(".time-span.control[data-open] b"))
	assert.Equal(t, []string{"Reject…", "Approve…", "Rerun", "Rerun"}, b.offered())
	b.look("job")

	name, content := b.download(func() { b.click(".job-list button", "report/totals.html") })
	assert.Equal(t, []string{"totals.html", "<h1>2 totals changed</h1>\n"}, []string{name, content})

	b.goToTab("Network")
	b.awaitText("tbody tr:first-child", "telemetry.example.test")
	b.awaitText("tbody tr:first-child", "The contract does not allow this host and port")
	b.awaitText("tbody tr", "POST api.model.test:"+port+"/v1/messages")
	b.look("job-network")
	b.goToTab("Contract")
	b.awaitText(".facts", "The diff may change only src/**")
	b.look("job-contract")
	b.goToTab("Evidence")
	b.awaitText(".facts", job.EvidenceDigest)
	b.look("job-evidence")

	// Evidence that is not as it was signed is not offered for approval.
	digest := eval[string](b, saying(".job-list li", "network.jsonl")+".querySelector('code').title")
	copies := "find . -type f -name '*" + digest[len(digest)-40:] + "*' -exec "
	s.Sh(s.Data, copies+"sed -i s/deny/DENY/ {} +")
	b.open(s.url + jobPage(job.ID))
	b.awaitText("[role=alert]", "The evidence does not verify")
	assert.NotContains(t, b.offered(), "Approve…")
	s.Sh(s.Data, copies+"sed -i s/DENY/deny/ {} +")
	b.open(s.url + jobPage(job.ID))

	b.click(".job-banner button", "Approve")
	b.awaitText("dialog", job.EvidenceDigest)
	b.look("job-approve")
	b.press(kb.Escape)
	b.awaitGone("dialog")
	b.press(enter) // the focus is back on the button
	b.write("dialog textarea", "Matches the invoice.")
	b.press("\t\t" + enter)
	b.awaitText(".job-title", "succeeded")

	reviews := s.Evidence(job.ID).Receipt.Reviews
	require.Len(t, reviews, 1)
	assert.Equal(t, []string{"token:reviewer", job.EvidenceDigest, "Matches the invoice."}, []string{reviews[0].By, reviews[0].Digest, reviews[0].Comment})
	assert.Contains(t, s.Sh("shop.git", "git show triplane/"+job.ID+":src/price.js"), "Math.round")
	b.awaitText(".job-list", "Approved by token:reviewer")
	b.awaitText(".job-list", "triplane/"+job.ID)
	b.awaitGone(offers) // the choices are fetched after the status
	b.click("summary", "Every phase")
	b.look("job-promoted")
}

func TestToolAStaleApprovalIsRefused(t *testing.T) {
	t.Parallel()
	s := up(t, "")
	first := s.RunJob(`
agent_compute_contract: {evidence_plane: {promote_if: [reviewer_approves]}}
steps: [{run: echo one >file}, {name: look, approval: Is one right}, {run: echo two >file}]
checks: [{name: unit, run: "true"}]
`)
	b := s.signIn(t, s.token(t, "reviewer", events.RoleReview), jobPage(first.ID))
	b.awaitText("ins", "one")
	b.click(".job-banner button", "Approve")
	b.awaitText("dialog", first.EvidenceDigest)

	// Somebody else is quicker, and the job comes to its next review with another diff.
	s.Run("approve", first.ID).Exits(0)
	second := s.Await(first.ID, events.Status.Settled)
	require.Equal(t, events.ForApproval, second.WaitingFor)
	b.awaitText(".job-banner", "There is newer evidence")
	b.click("dialog button", "Approve")
	b.awaitText("dialog [role=alert]", "the job’s evidence has changed")
	b.look("job-stale")
	assert.Equal(t, second.Revision, s.Await(first.ID, events.Status.Settled).Revision, "the job did not move")

	b.confirm("Back")
	assert.Empty(t, b.offered(), "nothing can be decided from the old evidence")
	b.goToTab("Changes")
	b.awaitText("ins", "one")
	b.click("button", "Show the new evidence")
	b.awaitText("ins", "two")

	// The viewer's own rerun brings its evidence with no further asking.
	b.goToTab("Overview")
	b.click("button", "Rerun")
	b.confirm("Run again")
	third := s.Await(first.ID, events.Status.Settled)
	require.NotEqual(t, second.EvidenceDigest, third.EvidenceDigest)
	b.click(".job:has(.time-span[title^='unit #2']) .job-banner button", "Reject")
	b.write("dialog textarea", "Neither.")
	b.confirm("Reject")
	b.awaitText(".job-banner", "Rejected by token:reviewer: Neither.")
	assert.Equal(t, third.EvidenceDigest, s.Evidence(first.ID).Receipt.Reviews[1].Digest)
}

func TestToolEachViewerIsOfferedWhatTheyMayDo(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		calls.Add(1)
		panic(http.ErrAbortHandler)
	}))
	t.Cleanup(receiver.Close)
	s := up(t, fmt.Sprintf("actions: {import: {http: {url: %q, body: inputs}}}", receiver.URL))
	author := &client.Client{Server: s.url, Token: s.token(t, "author", events.RoleSubmit, events.RoleReview)}
	reviewer := &client.Client{Server: s.url, Token: s.token(t, "reviewer", events.RoleReview)}
	doc, err := contract.Parse("job.yaml", []byte("steps: [{approval: look}, {wait_for: go}]\npromote: {action: import}"))
	require.NoError(t, err)
	job, err := author.Submit(t.Context(), doc.Job)
	require.NoError(t, err)
	job = s.Await(job.ID, events.Status.Settled)

	choices, err := (&client.Client{Server: s.url, Token: s.token(t, "reader", events.RoleRead)}).Choices(t.Context(), job.ID)
	require.NoError(t, err)
	assert.Empty(t, choices)

	own := s.signIn(t, author.Token, jobPage(job.ID))
	own.awaitText(".job-barred", "author submitted this job")
	assert.Equal(t, []string{"Signal go", "Cancel job", "Reject…"}, own.offered())
	own.look("job-own")
	b := s.signIn(t, reviewer.Token, jobPage(job.ID))
	b.await(".job-banner")
	assert.Equal(t, []string{"Reject…", "Approve…"}, b.offered())

	_, err = author.Signal(t.Context(), job.ID, events.Signal{Name: "go"})
	require.NoError(t, err)
	b.click("button", "Approve")
	b.confirm("Approve")
	own.awaitText(".job-barred", "cannot resolve it")
	assert.Equal(t, []string{"Cancel job"}, own.offered())

	b.click("button", "Resolve")
	b.click("dialog label", "It is not there")
	b.look("job-resolve")
	b.confirm("Resolve")
	b.click(".job:has(.time-span[title^='import #2']) button", "Resolve")
	b.click("dialog label", "It is there")
	b.confirm("Resolve")
	b.awaitText(".job-title", "succeeded")
	assert.EqualValues(t, 2, calls.Load())

	failing := s.RunJob(`
agent_compute_contract: {evidence_plane: {promote_if: [reviewer_approves]}}
steps: [{run: touch file}]
checks: [{name: unit, run: "echo 'expected 2, got 1' >&2; exit 1"}]
`)
	b.open(s.url + jobPage(failing.ID))
	b.awaitText(".log.stderr", "expected 2, got 1")
	assert.Equal(t, []string{"Reject…", "Rerun"}, b.offered())
	b.look("job-check-failed")

	// A job whose evidence is gone is still listed, so it still has a page.
	require.NoError(t, os.RemoveAll(filepath.Join(s.Data, "evidence", events.DefaultTenant, job.ID)))
	b.open(s.url + jobPage(job.ID))
	b.awaitText(".notice", "is gone, or no longer matches its digest. This page is drawn from the job’s log.")
	b.awaitText(".job-title", "succeeded")
	b.await(".time-span[title^='import #2']")
	assert.NotContains(t, eval[string](b, "document.body.innerText"), "not sealed yet")
	b.look("job-evidence-gone")
	assert.Contains(t, s.Run("evidence", "show", job.ID).Stderr, "is gone")
	assert.Contains(t, s.Run("compare", failing.ID, job.ID).Stderr, job.ID+" cannot be compared: the stored file")
}
