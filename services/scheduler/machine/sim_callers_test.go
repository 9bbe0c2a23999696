package machine_test

import (
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/machine"
)

// callers submit the job, perhaps twice at once.
func (w *world) callers() {
	for range 1 + w.IntN(2) {
		w.request("submit", events.Request{Submit: submissionOf(w.spec)})
	}
	if _, open := w.spec.OpenStep(); open {
		w.agent(w.IntN(12))
	}
}

func (w *world) request(kind string, r events.Request) {
	r.ID = w.name(kind)
	answer := func(v work.Verdict) {
		switch {
		case v.Refusal != nil || r.Submit != nil:
		case r.Cancel == nil:
			w.accepted = append(w.accepted, r.ID)
		case w.log.Outcome == nil:
			w.fail("a cancel was accepted, and the job goes on")
		}
	}
	w.ask(message{event: machine.Event{Request: &r}, answer: answer}, never)
}

// react is people and producers who watch the job. They answer each wait, and now and then they meddle.
func (w *world) react(j job.Job) {
	odds := 0.03
	if j.Phase == events.PhaseAct {
		odds = 0.12
	}
	if j.Outcome == nil && w.chance(odds) {
		w.after(w.upTo(pick(w.dice, 30*time.Millisecond, 3*time.Second)), func() { w.meddle(j) })
	}
	if j.Wait == nil || j.Turn != j.Revision() || !j.Wait.Until.IsZero() && w.chance(0.2) {
		return
	}
	w.after(w.upTo(pick(w.dice, time.Second, 20*time.Second, 20*time.Second, time.Hour)), func() {
		switch step, _ := j.Named(j.Wait.Step); j.Wait.For {
		case events.ForSignal:
			w.request("signal", events.Request{Signal: &events.Signal{Name: step.WaitFor, Payload: pick(w.dice, nil, []byte("1"))}})
		case events.ForResolution:
			w.request("resolve", events.Request{Resolve: &events.Resolution{Done: w.writes[j.Wait.Step] > 0, Turn: j.Wait.Turn}})
		case events.ForApproval:
			w.review(j)
		}
	})
}

func (w *world) review(j job.Job) {
	review := &events.Review{Digest: j.Seal.Envelope.Digest}
	if w.chance(0.1) {
		w.request("reject", events.Request{Reject: review})
		return
	}
	w.request("approve", events.Request{Approve: review})
	if failed := j.FailedChecks(); len(failed) > 0 {
		w.request("rerun", events.Request{Rerun: &events.Rerun{Check: failed[0]}})
	}
}

func (w *world) meddle(j job.Job) {
	var r events.Request
	kind := pick(w.dice, strings.Fields("cancel cancel rerun rerun signal approve submit")...)
	switch kind {
	case "cancel":
		r.Cancel = &events.Cancel{}
	case "rerun":
		r.Rerun = &events.Rerun{Check: pick(w.dice, "check0", "check0", "check1")}
	case "signal":
		r.Signal = &events.Signal{Name: pick(w.dice, "a", "b"), Payload: pick(w.dice, nil, []byte("1"))}
	case "approve":
		r.Approve = &events.Review{Digest: "none"}
		if j.Seal != nil {
			r.Approve.Digest = j.Seal.Envelope.Digest
		}
	default:
		r.Submit = &events.Submission{Job: w.spec, Fingerprint: pick(w.dice, "", "other")}
	}
	w.request(kind, r)
}
