package evidence

import (
	"errors"
	"strconv"
	"time"

	"github.com/triplane-run/triplane/internal/holds"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/events"
)

func answer(record events.Custody, err error) holds.Answer {
	if refusal, ok := errors.AsType[*events.Error](err); ok {
		return holds.Answer{Refusal: refusal}
	}
	if err != nil {
		return holds.Answer{Problem: err.Error()}
	}
	return holds.Answer{Record: record}
}

// inForce returns the last record of a job's custody, wherever its evidence lies.
func (s *Service) inForce(job events.Ref) (events.Custody, error) {
	d, err := s.Stores.Find(job)
	if d == nil {
		return events.Custody{}, err
	}
	custody, err := d.Custody(job)
	return custody.Last(), err
}

// change holds a job's evidence or releases it, and with it the job's objects in each bucket that has locks.
func (s *Service) change(c holds.Change, now time.Time) (events.Custody, error) {
	d := s.Stores.Destination(c.Destination)
	c.Record.Job, c.Record.Time = c.Job.ID, now.UTC()
	if c.Unfinished {
		if err := reopen(d, c.Job); err != nil {
			return events.Custody{}, err
		}
	}
	for {
		custody, err := d.Custody(c.Job)
		if err != nil {
			return events.Custody{}, err
		}
		last, n := custody.Last(), len(custody.Records)
		if last.Event == c.Record.Event && last.By == c.Record.By && last.Reason == c.Record.Reason {
			if last.Event == events.EvidenceReleased {
				_ = d.HoldNotes(c.Job.Tenant).Delete(holdNote(c.Job, n-2)) // one too many does no harm
			}
			// The record of a try that failed may be in a single copy.
			return last, secure(d, c.Job, time.Time{}, custody.LastFile())
		}
		if err := allowed(c.Record.Event, last); err != nil {
			return events.Custody{}, err
		}
		if err := noteHold(d, c.Job, c.Record, n); err != nil {
			return events.Custody{}, err
		}
		if _, err := custody.Add(c.Record); err != nil {
			return events.Custody{}, err
		}
	}
}

func allowed(next events.CustodyEvent, last events.Custody) error {
	switch held := last.Event == events.EvidenceHeld; {
	case next != events.EvidenceHeld && next != events.EvidenceReleased:
		return events.Refuse(events.Invalid, "evidence can be held or released, and not %q", next)
	case last.Event == events.EvidenceExpired:
		return events.Refuse(events.Conflict, "the job's evidence expired, and was removed on %s", last.Time.Format(time.DateOnly))
	case held && next == events.EvidenceHeld:
		return events.Refuse(events.Conflict, "the job's evidence is already held, by %s since %s: %s", last.By, last.Time.Format(time.DateOnly), last.Reason)
	case !held && next == events.EvidenceReleased:
		return events.Refuse(events.Conflict, "the job's evidence is not held")
	default:
		return nil
	}
}

// noteHold comes before the nth record, if that is a hold, so that the list of holds misses none.
func noteHold(d *stores.Destination, job events.Ref, record events.Custody, n int) error {
	if record.Event != events.EvidenceHeld {
		return nil
	}
	return note(d.HoldNotes(job.Tenant), holdNote(job, n))
}

func holdNote(job events.Ref, n int) string { return job.ID + "." + strconv.Itoa(n) }
