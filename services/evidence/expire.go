package evidence

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// expire removes the evidence whose retention ended on an earlier day. It looks at no other job.
func expire(ctx context.Context, d *stores.Destination, now time.Time) error {
	keys, err := d.Keys()
	if err != nil {
		return err
	}
	due := d.Top.In(dueNotes)
	days, err := due.Names("")
	for _, day := range days {
		if day >= now.UTC().Format(time.DateOnly) {
			break
		}
		notes, failure := due.In(day).Names("")
		if len(notes) == 0 && failure == nil {
			failure = due.In(day).Expire(now.Add(-time.Minute)) // which drops an empty folder
		}
		err = errors.Join(err, failure, each(ctx, notes, func(name string) error {
			job, ok := noted(name)
			if !ok {
				return nil
			}
			if done, err := expireJob(d, job, keys, now); !done || err != nil {
				return err
			}
			return due.In(day).Delete(name)
		}))
	}
	return err
}

// expireJob takes a note only as a hint: the date is that of the signed receipt. It reports whether the note has
// served. That of evidence which is held has not.
func expireJob(d *stores.Destination, job events.Ref, keys receipt.Keys, now time.Time) (done bool, err error) {
	archive := d.Job(job)
	custody, err := d.Custody(job)
	if err != nil || custody.Last().Event == events.EvidenceHeld {
		return false, err
	}
	if custody.Last().Event != events.EvidenceExpired {
		until, err := retainedUntil(d, job, keys)
		if err != nil || now.Before(until) {
			return false, err
		}
		if until.IsZero() {
			return true, nil
		}
		if err := errors.Join(archive.Lock(refuseLocked)...); err != nil {
			return false, err
		}
		record := events.Custody{Job: job.ID, Event: events.EvidenceExpired, Time: now.UTC(), Reason: "it was to be kept until " + until.Format(time.RFC3339)}
		if won, err := custody.Add(record); !won {
			return false, err
		}
	}
	return true, erase(archive)
}

// refuseLocked respects a lock that the operator set in the bucket itself.
func refuseLocked(l blob.Locker, dir string) error {
	locked, err := l.Locked(dir)
	if locked {
		return fmt.Errorf("%s is past its date, but its bucket still locks it", dir)
	}
	return err
}

// erase leaves only the records of custody, which say what became of the rest. The receipt goes first, so that
// no reader takes half a bundle for a damaged one.
func erase(archive blob.Bucket) error {
	if err := archive.Delete(receipt.ReceiptFile); err != nil {
		return err
	}
	names, err := archive.Names("")
	for _, name := range names {
		if !strings.HasPrefix(name, stores.CustodyFile) {
			err = errors.Join(err, archive.Delete(name))
		}
	}
	return err
}
