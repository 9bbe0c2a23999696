package job_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestTheStatusOfANewJobHasEveryField(t *testing.T) {
	j := submitted(t, "{name: demo, steps: [{name: fix, run: a}]}", events.Entry{Position: events.Position{Phase: events.PhaseExecute}})
	document, err := json.Marshal(j.Status())
	require.NoError(t, err)
	assert.JSONEq(t, `{
		"id": "id", "tenant": "acme", "name": "demo", "revision": 2, "state": "queued", "phase": "execute",
		"reason": "", "message": "", "waiting_for": "", "attempt": 0, "region": "", "driver": "", "labels": {},
		"output": null, "evidence_digest": "", "steps": [{"name": "fix", "state": "pending", "exit_code": null}], "checks": [],
		"created_at": "2030-01-01T11:00:00Z", "updated_at": "2030-01-01T11:00:01Z"
	}`, string(document))
}

func TestTheContractsLabelsWinOverTheJobs(t *testing.T) {
	j := submitted(t, commands+"labels: {owner: me, business_surface: shop}\nagent_compute_contract: {owner: platform, job_type: fix}")
	assert.Equal(t, map[string]string{"owner": "platform", "job_type": "fix", "business_surface": "shop"}, j.Status().Labels)
	assert.Equal(t, "me", j.Spec().Labels["owner"])
}

func TestOnlyAFaultStartsANewAttempt(t *testing.T) {
	drained, lost := &events.Release{Epoch: 1}, &events.Release{Epoch: 2, Fault: failed}
	attempts := []*events.Attempt{{Epoch: 1}, {Epoch: 2}, {Epoch: 3, Region: "eu", Driver: "native"}}
	j := submitted(t, commands,
		events.Entry{Attempt: attempts[0]}, events.Entry{Release: drained}, events.Entry{Attempt: attempts[1]}, events.Entry{Release: lost})
	assert.Equal(t, 1, j.Status().Attempt)

	j = with(j, events.Entry{Attempt: attempts[2]})
	s := j.Status()
	assert.Equal(t, 2, s.Attempt)
	assert.Equal(t, "eu native", s.Region+" "+s.Driver)
	assert.Equal(t, []job.Tenure{{attempts[0], drained}, {attempts[1], lost}, {attempts[2], nil}}, j.Tenures())
}

func TestAFinalStatusNamesItsEvidenceAndWhatWasNotConfirmed(t *testing.T) {
	s := submitted(t, commands,
		events.Entry{Attempt: &events.Attempt{Gaps: []string{"no memory limit"}}},
		events.Entry{Seal: &events.Seal{Envelope: events.Blob{Digest: "run"}}},
		events.Entry{Cleanup: &events.Cleanup{Unconfirmed: []string{"a host is silent"}}},
		events.Entry{
			Receipt:  &events.Blob{Digest: "receipt"},
			Position: events.Position{Phase: events.PhaseDone, Outcome: &events.Outcome{State: events.Rejected}},
		}).Status()
	assert.Equal(t, events.Rejected, s.State)
	assert.Equal(t, "run", s.EvidenceDigest)
	assert.Equal(t, "receipt", s.ReceiptDigest)
	assert.Equal(t, []string{"no memory limit", "a host is silent"}, s.Warnings)
}

func TestAWaitSaysWhatItIsFor(t *testing.T) {
	wait := &events.Wait{For: events.ForApproval, Step: "fix", Why: "it wants a host", Hosts: []string{"a.test"}}
	s := submitted(t, commands, events.Entry{Position: events.Position{Phase: events.PhaseWait, Step: 1, Wait: wait}}).Status()
	assert.Equal(t, events.ForApproval, s.WaitingFor)
	assert.Equal(t, wait, s.Wait)
	assert.Equal(t, wait.Why, s.Message)
	assert.Equal(t, events.Waiting, s.Steps[0].State)
}

func TestACommandShowsItsLastTryUntilAnotherStarts(t *testing.T) {
	j := submitted(t, commands, ran(events.Run{Name: "lint", Try: 1, ExitCode: new(1), Failure: failed, Usage: events.Usage{ElapsedMS: 40}}))
	assert.Equal(t, events.StepStatus{
		Name: "lint", State: events.Failed, ExitCode: new(1), Tries: 1, Reason: failed.Reason, Message: failed.Message, ElapsedMS: 40, Optional: true,
	}, j.Status().Checks[1])

	j = with(j, events.Entry{Position: events.Position{Assignment: &events.Assignment{Task: events.Task{Name: "lint", Try: 2}}}})
	assert.Equal(t, events.StepStatus{Name: "lint", State: events.Running, Tries: 2, Optional: true}, j.Status().Checks[1])
}

func TestDenialsAreSummedAndCapped(t *testing.T) {
	var many []events.Blocked
	for i := range 60 {
		many = append(many, events.Blocked{Host: fmt.Sprint("host", i), Port: 443, Count: 2})
	}
	otherPort := events.Blocked{Host: "host0", Port: 80, Count: 1}
	j := submitted(t, commands, ran(events.Run{Blocked: []events.Blocked{otherPort}}), ran(events.Run{Blocked: many}), ran(events.Run{Blocked: many}))

	blocked := j.Status().Blocked
	require.Len(t, blocked, 50)
	assert.Equal(t, []events.Blocked{otherPort, {Host: "host0", Port: 443, Count: 4}}, blocked[:2])
	assert.Equal(t, 2*11*2, blocked[49].More)
	assert.Equal(t, 2, many[0].Count, "the log is not changed")
}

func TestDenialsKeepTheirStepAndFirstSample(t *testing.T) {
	denied := func(step, path string, more int) events.Run {
		return events.Run{Blocked: []events.Blocked{{Host: "a.test", Step: step, Path: path, Count: 1, More: more}}}
	}
	j := submitted(t, commands, ran(denied("one", "/a", 3)), ran(denied("one", "/b", 4)), ran(denied("two", "/c", 0)))
	assert.Equal(t, []events.Blocked{
		{Host: "a.test", Step: "one", Path: "/a", Count: 2}, {Host: "a.test", Step: "two", Path: "/c", Count: 1, More: 7},
	}, j.Status().Blocked)
}
