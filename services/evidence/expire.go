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
func (k *keeper) expire(ctx context.Context, now time.Time) error {
	d := k.d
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
			if done, err := k.expireJob(ctx, job, keys, now); !done || err != nil {
				return err
			}
			return due.In(day).Delete(name)
		}))
	}
	return err
}

// expireJob takes a note only as a hint: the date is that of the signed receipts. It reports whether the note has
// served. That of evidence which is held, or whose job is running again, has not.
func (k *keeper) expireJob(ctx context.Context, job events.Ref, keys receipt.Keys, now time.Time) (done bool, err error) {
	d, archive := k.d, k.d.Job(job)
	custody, err := d.Custody(job)
	if err != nil || custody.Last().Event == events.EvidenceHeld {
		return false, err
	}
	if custody.Last().Event != events.EvidenceExpired {
		// The log is read first: a run that it shows to have ended has its receipt among those read next.
		if j, err := k.load(ctx, job); err != nil || j.Exists() && j.Receipt == nil {
			return false, err
		}
		until, expires, err := retainedUntil(d, job, keys)
		if err != nil || now.Before(until) {
			return false, err
		}
		if !expires {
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
	return true, erase(d, job)
}

// refuseLocked respects a lock that the operator set in the bucket itself.
func refuseLocked(l blob.Locker, dir string) error {
	locked, err := l.Locked(dir)
	if locked {
		return fmt.Errorf("%s is past its date, but its bucket still locks it", dir)
	}
	return err
}

// erase does nothing unless the record in force is an expiry. It leaves only the records of custody, which say
// what became of the rest. The receipts go first, so that no reader takes half a bundle for a damaged one.
func erase(d *stores.Destination, job events.Ref) error {
	archive := d.Job(job)
	names, err := archive.Names("")
	if err != nil {
		return err
	}
	// Read after the list, this shows that no file in it is of a later run.
	if custody, err := d.Custody(job); err != nil || custody.Last().Event != events.EvidenceExpired {
		return err
	}
	for _, name := range names {
		if strings.HasPrefix(name, receipt.ReceiptFile) {
			if err := archive.Delete(name); err != nil {
				return err
			}
		}
	}
	for _, name := range names {
		if !strings.HasPrefix(name, stores.CustodyFile) && !strings.HasPrefix(name, receipt.ReceiptFile) {
			err = errors.Join(err, archive.Delete(name))
		}
	}
	return err
}
