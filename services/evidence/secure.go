package evidence

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// Notes say where there is something to do, so that nobody need look through all of a destination's jobs.
// They lie in the destination itself, and so outlast NATS.
const (
	// behindNotes names the jobs of which some copy lacks something.
	behindNotes = ".behind"
	// dueNotes has a folder for each day, which names the jobs whose retention ends on it.
	dueNotes = ".due"
)

func note(in blob.Bucket, name string) error {
	_, err := in.PutNamed(name, []byte("\n"))
	return err
}

// noted returns the job whose tenant and id start a note's name.
func noted(name string) (events.Ref, bool) {
	tenant, rest, _ := strings.Cut(name, ".")
	id, _, _ := strings.Cut(rest, ".")
	return events.Ref{Tenant: tenant, ID: id}, events.ValidTenant(tenant) && events.ValidID(id)
}

// noteDue does so even where nothing expires, since the operator may turn that on.
func noteDue(d *stores.Destination, job events.Ref, until time.Time) error {
	if until.IsZero() {
		return nil
	}
	return note(d.Top.In(dueNotes, until.UTC().Format(time.DateOnly)), job.String())
}

// secure returns nil once all of a job's evidence, and its lock, would outlast the loss of any one region.
// A copy counts only if it has the files that are about to be acknowledged: one that is away may have been
// alone in having some.
func secure(d *stores.Destination, job events.Ref, until time.Time, files ...string) error {
	if !d.Tended {
		return nil
	}
	errs := settle(d, job, until)
	if len(errs) > 1 {
		for i, lacks := range d.Job(job).Has(files...) {
			errs[i] = cmp.Or(errs[i], lacks)
		}
	}
	if err := d.Job(job).Durable(errs); err != nil || errors.Join(errs...) == nil {
		return err
	}
	// Each note has its own name, so a repair that is under way cannot take this one for done.
	return note(d.Top.In(behindNotes), job.String()+"."+events.NewID())
}

// settle brings each copy of a job's evidence to where it should be, and returns what came of that in each.
func settle(d *stores.Destination, job events.Ref, until time.Time, doubted ...int) []error {
	archive := d.Job(job)
	errs := make([]error, len(archive.Copies()))
	for seen := -1; ; {
		// Of two that settle at once, the later to finish must leave the locks as the latest record has them.
		custody, err := d.Custody(job)
		if err == nil && len(custody.Records) == seen {
			return errs
		}
		if err == nil && custody.Last().Event == events.EvidenceExpired {
			if err = erase(d, job); err == nil {
				return archive.Spread()
			}
		}
		if err != nil {
			for i := range errs {
				errs[i] = err
			}
			return errs
		}
		seen, errs = len(custody.Records), archive.Spread(doubted...)
		for i, err := range archive.Lock(func(l blob.Locker, dir string) error { return lock(l, dir, until, custody) }) {
			errs[i] = errors.Join(errs[i], err)
		}
	}
}

func lock(l blob.Locker, dir string, until time.Time, custody stores.Custody) error {
	if err := l.Retain(dir, until); err != nil || len(custody.Records) == 0 {
		return err
	}
	return l.Hold(dir, custody.Last().Event == events.EvidenceHeld)
}

// retainedUntil returns the latest date in a job's receipts, since its runs share their files. The evidence
// expires only if each of them has a date, and a signature that holds.
func retainedUntil(d *stores.Destination, job events.Ref, keys receipt.Keys) (until time.Time, expires bool, err error) {
	envelopes, err := d.Receipts(job)
	expires = len(envelopes) > 0
	for _, envelope := range envelopes {
		signed, invalid := receipt.OpenWithAny[receipt.Receipt](envelope, keys)
		if invalid != nil || signed.Predicate.Job != job || signed.Predicate.RetainUntil.IsZero() {
			expires = false
		} else if signed.Predicate.RetainUntil.After(until) {
			until = signed.Predicate.RetainUntil
		}
	}
	return until, expires, err
}
