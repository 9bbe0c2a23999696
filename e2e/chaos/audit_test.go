//go:build tools

package chaos

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// flaw is a kind of thing that must never happen.
type flaw string

const (
	lost         flaw = "lost"
	stuck        flaw = "stuck"
	repeated     flaw = "repeated promotions"
	denied       flaw = "writes that the receipt denies"
	missing      flaw = "claimed writes that are missing"
	unverifiable flaw = "unverifiable receipts"
	leaked       flaw = "leaks"
	wrong        flaw = "wrong results"
	unfenced     flaw = "stale reports taken"
	misplaced    flaw = "attempts in a wrong region, or unrecorded failovers"
	broken       flaw = "panics and dead letters"
)

var flaws = []flaw{lost, stuck, repeated, denied, missing, unverifiable, leaked, wrong, unfenced, misplaced, broken}

// audit compares what Triplane says with what happened.
type audit struct {
	t       *testing.T
	w       *harness.World
	api     *client.Client
	outside *outside

	findings map[flaw][]string
	// logs has the log of each job that ended, and runs what its verified evidence says.
	logs map[*job][]events.Entry
	runs map[*job]receipt.Run
	// The rest shows whether the faults bit.
	resumed, reconciled, resolved, unconfirmed, diskErrors int
}

func newAudit(t *testing.T, w *harness.World, api *client.Client, o *outside) *audit {
	return &audit{t: t, w: w, api: api, outside: o, findings: map[flaw][]string{}, logs: map[*job][]events.Entry{}, runs: map[*job]receipt.Run{}}
}

func (a *audit) find(f flaw, format string, args ...any) {
	a.findings[f] = append(a.findings[f], fmt.Sprintf(format, args...))
}

// jobs is told how many others were submitted.
func (a *audit) jobs(jobs []*job, others int) {
	pem, err := a.api.Key(a.t.Context())
	require.NoError(a.t, err)
	key, err := receipt.ParseKey(pem)
	require.NoError(a.t, err)
	listed, err := a.api.List(a.t.Context(), client.Filter{Limit: 2 * len(jobs)})
	require.NoError(a.t, err)
	if len(listed) > len(jobs)+others {
		a.find(wrong, "%d submissions made %d jobs", len(jobs)+others, len(listed))
	}

	for _, j := range jobs {
		if j.flaw != "" {
			a.find(j.flaw, "%s: %s", j, j.why)
			continue
		}
		// This is asked anew, since a later fault might have undone a job that had ended.
		now, err := a.api.Status(a.t.Context(), j.id)
		if err != nil || now.Revision != j.status.Revision || now.ReceiptDigest != j.status.ReceiptDigest {
			a.find(lost, "%s had ended at revision %d, and is now at %d: %v", j, j.status.Revision, now.Revision, err)
			continue
		}
		a.result(j)
		a.log(j)
		if r, err := a.verify(j, key); err != nil {
			a.find(unverifiable, "%s: %v", j, err)
		} else {
			a.promotion(j, r)
			a.unconfirmed += len(r.Cleanup.Unconfirmed)
		}
	}
}

func (a *audit) result(j *job) {
	var output struct{ Trail string }
	switch s := j.status; {
	case j.cancelIn != "" && s.Reason == events.ReasonCancelled:
	case s.Reason != j.reason:
		a.find(wrong, "%s is %s (%s): %s", j, s.State, s.Reason, s.Message)
	case s.State == events.Succeeded && (json.Unmarshal(s.Output, &output) != nil || output.Trail != j.trail()):
		a.find(wrong, "%s has the output %s", j, s.Output)
	}
}

// log checks that each command in a job's log is the one that its executor of the moment was given, and
// that none ran again once it had finished.
func (a *audit) log(j *job) {
	log, err := a.api.History(a.t.Context(), j.id)
	require.NoError(a.t, err)
	a.logs[j] = log
	finished, faulted := map[string]bool{}, false
	for i, e := range log {
		switch {
		case e.Attempt != nil && faulted:
			a.resumed, faulted = a.resumed+1, false
		case e.Release != nil && e.Release.Fault != nil:
			faulted = true
		case e.Request != nil && e.Request.Resolve != nil:
			a.resolved++
		}
		if run := e.Run; run != nil {
			if given := log[i-1].Position.Assignment; given == nil || given.Epoch != run.Epoch || given.Task.Name != run.Name || given.Task.Try != run.Try {
				a.find(unfenced, "%s: entry %d has try %d of %s from epoch %d, and the order was %+v", j, e.Revision, run.Try, run.Name, run.Epoch, given)
			} else if finished[run.Name] {
				a.find(wrong, "%s ran %s after it had finished", j, run.Name)
			}
			finished[run.Name] = run.Failure == nil
		}
	}
}

func (a *audit) verify(j *job, key ed25519.PublicKey) (*receipt.Receipt, error) {
	dir := a.w.Path("evidence")
	defer os.RemoveAll(dir)
	if err := a.api.Export(a.t.Context(), j.id, dir); err != nil {
		return nil, err
	}
	bundle, err := receipt.Verify(os.DirFS(dir), key)
	switch {
	case err != nil:
		return nil, err
	case bundle.Receipt.Job.ID != j.id || bundle.Receipt.Outcome.State != j.status.State || bundle.Digest != j.status.EvidenceDigest:
		return nil, fmt.Errorf("the receipt does not tell of the job's end: %+v", bundle.Receipt)
	case len(bundle.Run.Missing) > 0:
		return nil, fmt.Errorf("the evidence lacks %s", bundle.Run.Missing)
	default:
		a.runs[j] = bundle.Run
		return bundle.Receipt, nil
	}
}

func (a *audit) promotion(j *job, r *receipt.Receipt) {
	var last events.Action
	for _, last = range r.Actions {
		if last.Reconciled {
			a.reconciled++
		}
	}
	writes, err := a.outside.writes(j)
	require.NoError(a.t, err)
	switch claimed := last.Outcome == events.Done || j.action != "" && r.Outcome.State == events.Succeeded; {
	case len(writes) > 1:
		a.find(repeated, "%s was written %d times", j, len(writes))
	case len(writes) == 0 && claimed:
		a.find(missing, "%s: %s", j, last.Detail)
	case len(writes) == 1 && last.Outcome != events.Done && last.Outcome != events.Unknown:
		a.find(denied, "%s is %s, with the tries %+v", j, r.Outcome.State, r.Actions)
	case len(writes) == 1 && writes[0] != j.trail():
		a.find(wrong, "%s wrote %q", j, writes[0])
	}
}

func (a *audit) leaks(mountsBefore string, machines ...*harness.World) {
	for _, machine := range machines {
		for _, leak := range machine.Leaks() {
			a.find(leaked, "%s", leak)
		}
	}
	for mount := range strings.Lines(a.w.Read("/proc/self/mountinfo")) {
		if !strings.Contains(mountsBefore, mount) {
			a.find(leaked, "mount %s", mount)
		}
	}
}

func (a *audit) services(c *cluster) {
	for _, m := range c.members {
		a.diskErrors += strings.Count(a.w.Read(m.log), syscall.ENOSPC.Error())
		for range m.panics.Load() {
			a.find(broken, "%s panicked: run with -logs to keep what it said", m.service)
		}
	}
	letters, err := a.api.DeadLetters(a.t.Context())
	require.NoError(a.t, err)
	for _, letter := range letters {
		a.find(broken, "a dead letter of %s: %s", letter.Subject, letter.Error)
	}
}

func (a *audit) report() {
	const examples = 5
	for _, f := range flaws {
		found := a.findings[f]
		a.t.Logf("%5d %s", len(found), f)
		for _, example := range found[:min(len(found), examples)] {
			a.t.Errorf("      %.600s", example)
		}
	}
	a.t.Logf("the faults caused %d resumed attempts, %d reconciliations, %d resolutions, %d unconfirmed teardowns and %d complaints of a full disk",
		a.resumed, a.reconciled, a.resolved, a.unconfirmed, a.diskErrors)
	assert.Positive(a.t, a.resumed, "no attempt was resumed, so the run shows nothing")
	assert.Positive(a.t, a.reconciled, "no write was reconciled, so the run shows nothing")
	assert.Positive(a.t, a.diskErrors, "nothing met the full disk, so the run shows nothing")
}
