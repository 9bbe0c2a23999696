package machine

import (
	"slices"

	"github.com/triplane-run/triplane/pkg/events"
)

// request takes in what a caller asked, or says why not.
func (d *decision) request(r *events.Request) *events.Error {
	if r.Command != nil && d.Exists() {
		return d.command(r)
	}
	for _, earlier := range d.Requests() {
		if earlier.ID == r.ID && earlier.By == r.By {
			return nil
		}
	}
	d.entry.Request = r
	switch {
	case r.Submit != nil:
		return d.submit(r.Submit)
	case !d.Exists():
		return events.Refuse(events.NotFound, "there is no job %s", d.ID)
	case r.Cancel != nil && d.Outcome != nil && d.Outcome.State == events.Cancelled:
		return nil
	case r.Close != nil && d.Opening.Closed:
		return d.steer(r)
	case d.Outcome != nil:
		return events.Refuse(events.Conflict, "it is too late: the job's outcome is %s", d.Outcome.State)
	case r.Cancel != nil:
		d.record("cancel_requested")
		d.interrupt(events.ReasonCancelled, "%s", said("cancelled", r.By, r.Cancel.Comment))
		return nil
	case d.late():
		return events.Refuse(events.Conflict, "it is too late: the time for that is over")
	case r.Approve != nil:
		return d.approve(r.Approve)
	case r.Reject != nil:
		return d.reject(r.By, r.Reject)
	case r.Rerun != nil:
		return d.rerun(r.Rerun.Check)
	case r.Signal != nil:
		return d.signal(r.Signal.Name)
	case r.Resolve != nil:
		return d.resolve(r.By, r.Resolve)
	case r.Stop != nil, r.Close != nil, r.Network != nil:
		return d.steer(r)
	default:
		return events.Refuse(events.Invalid, "the request asks for nothing")
	}
}

func said(verb, by, comment string) string {
	if comment == "" {
		return verb + " by " + by
	}
	return verb + " by " + by + ": " + comment
}

func (d *decision) submit(s *events.Submission) *events.Error {
	switch {
	case !d.Exists():
		d.record("submitted")
		d.advance()
	case d.Submission.Fingerprint != s.Fingerprint:
		return events.Refuse(events.Conflict, "the idempotency key belongs to the job %s, which differs from this one", d.ID)
	}
	return nil
}

func (d *decision) awaits(kind events.WaitKind) bool { return d.Wait != nil && d.Wait.For == kind }

// outdated refuses an answer that was meant for an earlier wait.
func (d *decision) outdated(turn int) *events.Error {
	if turn != 0 && turn != d.Wait.Turn {
		return events.Refuse(events.Conflict, "that was answered already, and the job now waits for something else: look at it again")
	}
	return nil
}

// reviewable refuses a review that comes at the wrong time, or is about other evidence than the latest.
func (d *decision) reviewable(r *events.Review) *events.Error {
	switch digest := r.Digest; {
	case d.Seal != nil && digest != "" && (digest != d.Seal.Envelope.Digest || !d.Sealed):
		return events.Refuse(events.StaleEvidence, "%s is not the job's latest evidence: look at the job again", digest)
	case !d.awaits(events.ForApproval):
		return events.Refuse(events.Conflict, "the job is not waiting for a review")
	default:
		return d.outdated(r.Turn)
	}
}

func (d *decision) approve(r *events.Review) *events.Error {
	if refusal := d.reviewable(r); refusal != nil {
		return refusal
	}
	if r.Digest == "" {
		return events.Refuse(events.Invalid, "an approval must name the digest of the evidence")
	}
	if refusal := d.RefuseApproval(); refusal != nil {
		return refusal
	}
	if d.atOpenStep() {
		d.widen()
		return nil
	}
	d.record("approved")
	if len(d.Wanted) > 0 {
		// This approves the hosts, not a result.
		d.Granted, d.Wanted = slices.Concat(d.Granted, d.Wanted), nil
	} else {
		d.Approved = true
	}
	if step, _, _ := d.StepAt(d.Step); step.Approval != "" {
		d.nextStep()
	}
	d.advance()
	return nil
}

func (d *decision) reject(by string, r *events.Review) *events.Error {
	if refusal := d.reviewable(r); refusal != nil {
		return refusal
	}
	d.record("reject_requested")
	d.interrupt(events.ReasonRejected, "%s", said("rejected", by, r.Comment))
	return nil
}

func (d *decision) rerun(name string) *events.Error {
	if refusal := d.RefuseRerun(name); refusal != nil {
		return refusal
	}
	d.record("rerun_requested")
	d.Rerun, d.Acting = name, nil
	d.unseal()
	d.advance()
	return nil
}

func (d *decision) signal(name string) *events.Error {
	if refusal := d.RefuseSignal(name); refusal != nil {
		return refusal
	}
	d.record("signalled")
	if step, _, _ := d.StepAt(d.Step); d.awaits(events.ForSignal) && step.WaitFor == name {
		d.advance()
	}
	return nil
}
