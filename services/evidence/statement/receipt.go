package statement

import (
	"cmp"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// Receipt describes how a job ended.
func Receipt(j job.Job) receipt.Receipt {
	r := receipt.Receipt{
		Job: j.Ref, Run: j.Seal.Envelope.Digest, RetryOf: j.Submission.RetryOf,
		SubmittedBy: j.Log[0].Request.By, SubmittedAt: j.Created().UTC(), FinishedAt: j.Updated().UTC(), RetainUntil: RetainUntil(j),
		Outcome: *j.Outcome, Conditions: conditions(j), Reviews: reviews(j), Actions: tries(j), Cleanup: *j.Cleanup,
		Cost: j.Status().Cost, Drives: j.SavedDrives(),
	}
	if slices.Contains(j.Contract().Evidence.PromoteIf, contract.ReviewerApproves) {
		r.Conditions = append(r.Conditions, receipt.Condition{Name: contract.ReviewerApproves, Holds: j.Approved})
	}
	return r
}

// RetainUntil is how long the evidence must be kept if the job ends where it is. It is zero without retain_days.
func RetainUntil(j job.Job) time.Time {
	if days := j.Contract().Evidence.RetainDays; days > 0 {
		return j.Updated().UTC().AddDate(0, 0, days)
	}
	return time.Time{}
}

func reviews(j job.Job) []receipt.Review {
	var (
		all    []receipt.Review
		sealed string
	)
	for i, e := range j.Log {
		if e.Seal != nil {
			sealed = e.Seal.Envelope.Digest
		}
		if e.Request == nil {
			continue
		}
		if review := cmp.Or(e.Request.Approve, e.Request.Reject); review != nil {
			asked := j.Log[i-1].Position.Wait
			all = append(all, receipt.Review{
				Approved: e.Request.Approve != nil, By: e.Request.By, Time: e.Time.UTC(),
				Digest: sealed, Step: asked.Step, Hosts: asked.Hosts, Comment: review.Comment,
			})
		}
	}
	return all
}

// tries leaves out the bare intents, since each outcome repeats its own.
func tries(j job.Job) []events.Action {
	var all []events.Action
	for _, e := range j.Log {
		if e.Action != nil && e.Action.Outcome != "" {
			all = append(all, *e.Action)
		}
	}
	return all
}
