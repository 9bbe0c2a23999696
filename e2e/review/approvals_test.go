package review

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

const reviewed = "agent_compute_contract: {evidence_plane: {promote_if: [reviewer_approves]}}\n"

func TestAnApprovalNamesItsReviewerAndItsEvidence(t *testing.T) {
	t.Parallel()
	w := up(t, "")
	w.Repo("shop", shop)
	first := statusOf(w.Run("run", w.Write("job.yaml", reviewed+fix+`
  - {name: look, approval: is the price right?}
  - {name: more, run: echo more >>notes}
`), "--json").Exits(3))
	id := first.ID
	assert.Equal(t, &events.Wait{For: events.ForApproval, Turn: first.Revision, Step: "look", Why: "is the price right?"}, first.Wait)
	sealed := w.UnfinishedEvidence(id)
	assert.Equal(t, first.EvidenceDigest, sealed.Digest)
	assert.Contains(t, sealed.File("patch.diff"), "+echo 42")
	assert.Contains(t, w.Run("verify", sealed.Dir, "--key", sealed.Key).Exits(1).Stderr, "--unfinished")

	refused(t, w, events.StaleEvidence, "approve", id, "--digest", events.BlobOf([]byte("other evidence")).Digest)
	shown := w.Run("approve", id, "-m", "it is").Exits(0)
	for _, fact := range []string{"is the price right?", "price.sh", first.EvidenceDigest} {
		assert.Contains(t, shown.Stdout+shown.Stderr, fact)
	}

	second := waits(t, w, id, events.ForApproval)
	assert.Empty(t, second.Wait.Step, "the first approval does not cover what ran after it")
	refused(t, w, events.StaleEvidence, "approve", id, "--digest", first.EvidenceDigest)
	w.Run("approve", id, "--digest", strings.TrimPrefix(second.EvidenceDigest, "sha256:")).OK()
	succeeds(t, w, id)

	me := cmp.Or(w.Caller, w.Sh(".", `if name=$(id -un 2>/dev/null); then echo "$name"; else echo "uid $(id -u)"; fi`))
	evidence := w.Evidence(id)
	reviews := evidence.Receipt.Reviews
	require.Len(t, reviews, 2)
	assert.Equal(t, []receipt.Review{
		{Approved: true, By: me, Time: reviews[0].Time, Digest: first.EvidenceDigest, Step: "look", Comment: "it is"},
		{Approved: true, By: me, Time: reviews[1].Time, Digest: second.EvidenceDigest},
	}, reviews)
	assert.Equal(t, second.EvidenceDigest, evidence.Digest)
	assert.Equal(t, []string{first.EvidenceDigest}, seals(t, w, evidence))
	assert.Contains(t, evidence.Receipt.Conditions, receipt.Condition{Name: contract.ReviewerApproves, Holds: true})
}

func TestARejectedJobWritesNothing(t *testing.T) {
	t.Parallel()
	erp := newReceiver(t)
	w := up(t, "actions:\n"+erp.action("import", terms{}))
	id := w.Submit(reviewed + promotes("import"))
	digest := waits(t, w, id, events.ForApproval).EvidenceDigest
	w.Run("reject", id, "--comment", "wrong currency").OK()
	assert.Contains(t, ends(t, w, id, events.ReasonRejected).Message, "wrong currency")
	w.Run("wait", id).Exits(1)
	refused(t, w, events.Conflict, "approve", id)

	got := w.Evidence(id).Receipt
	assert.Equal(t, []receipt.Review{{By: got.SubmittedBy, Time: got.Reviews[0].Time, Digest: digest, Comment: "wrong currency"}}, got.Reviews)
	assert.Contains(t, got.Conditions, receipt.Condition{Name: contract.ReviewerApproves})
	assert.Empty(t, erp.received())
}

func TestAFailedCheckWaitsAndCannotBeApproved(t *testing.T) {
	t.Parallel()
	w := up(t, "gateway: {hosts: {mirror.test: 127.0.0.1}}")
	newShop(w, shop)
	m := newRemote(t, w, "").as("mirror.test")
	m.outage()
	id := w.Submit(fix + fmt.Sprintf(`
checks:
  - {name: unit, run: sh test.sh}
  - {name: online, run: %s, network: [%q]}
  - {name: style, run: exit 1, required: false}
agent_compute_contract:
  execution_plane: {network: {allow: [%[2]q]}}
  evidence_plane: {promote_if: [required_tests_pass, reviewer_approves]}
`, m.visit(), m.host))
	failed := waits(t, w, id, events.ForApproval)
	assert.Contains(t, failed.Message, "(online)")
	assert.Contains(t, refused(t, w, events.Conflict, "approve", id), "rerun")
	refused(t, w, events.NotFound, "rerun", id, "fix")
	assert.Contains(t, w.UnfinishedEvidence(id).Run.Conditions, receipt.Condition{Name: contract.RequiredTestsPass})

	w.Run("rerun", id, "online").OK()
	passed := waits(t, w, id, events.ForApproval)
	assert.Equal(t, []int{1, 1, 2, 1}, []int{passed.Steps[0].Tries, passed.Checks[0].Tries, passed.Checks[1].Tries, passed.Checks[2].Tries})
	assert.Equal(t, []string{failed.EvidenceDigest}, seals(t, w, w.UnfinishedEvidence(id)))
	refused(t, w, events.StaleEvidence, "approve", id, "--digest", failed.EvidenceDigest)
	w.Run("approve", id, "--digest", passed.EvidenceDigest).OK()
	succeeds(t, w, id)
	refused(t, w, events.Conflict, "rerun", id, "online")

	var codes []int
	for _, command := range w.Evidence(id).Run.Commands {
		if command.Name == "online" {
			codes = append(codes, min(*command.ExitCode, 1))
		}
	}
	assert.Equal(t, []int{1, 0}, codes, "the evidence keeps the try that failed")

	// With no reviewer to come, there is nothing to wait for.
	ends(t, w, w.Submit(fix+"checks: [{run: exit 1}]"), events.ReasonCheckFailed)
}

func TestARerunVoidsAnApproval(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	newShop(w, shop)
	gate := make(chan struct{})
	origin := newRemote(t, w, "").on(fetches, late(gate))
	w.Configure(fmt.Sprintf("actions: {push: {git: {url: %q}}}", origin.url))
	w.Up()
	id := w.Submit(reviewed + fix + "checks: [{name: unit, run: sh test.sh}]\npromote: {action: push}")
	first := waits(t, w, id, events.ForApproval).EvidenceDigest
	w.Run("approve", id).OK()
	w.Eventually("the promotion fetches its base", func() bool { return origin.count(fetches) > 0 })

	w.Run("rerun", id, "unit").OK()
	close(gate)
	second := waits(t, w, id, events.ForApproval).EvidenceDigest
	assert.NotEqual(t, first, second)
	assert.Zero(t, origin.count(pushes))
	w.Run("approve", id).OK()
	succeeds(t, w, id)

	assert.Equal(t, 1, origin.count(pushes))
	assert.Equal(t, second, trailer(w, "triplane/"+id, "Triplane-Evidence"))
	evidence := w.Evidence(id)
	assert.Equal(t, []string{first}, seals(t, w, evidence))
	assert.Equal(t, []string{first, second}, []string{evidence.Receipt.Reviews[0].Digest, evidence.Receipt.Reviews[1].Digest})
}
