package evidence

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

const (
	// roundEvery is how soon a copy that is back is found. A round with nothing to do takes two requests a copy.
	roundEvery = 15 * time.Second
	choreEvery = time.Hour
	// abandonedAfter is longer than any upload takes.
	abandonedAfter = 24 * time.Hour
)

// Each copy has a mark of its own, which says that it was filled once. One that is new, or was wiped, has none.
const (
	marks     = ".marks"
	wholeMark = "whole"
	// fillingMark shows that the copy was not wiped again while it was being filled.
	fillingMark = "filling"
)

// keeper looks after one destination. Any number may do so at once.
type keeper struct {
	*Service
	d *stores.Destination
	// surveyed and chored are when it last began each.
	surveyed, chored time.Time
	// wasAway says that the last round could not reach a copy.
	wasAway bool
}

func (s *Service) tend(ctx context.Context, d *stores.Destination) {
	k := &keeper{Service: s, d: d}
	for last := ""; ; {
		if err := k.round(ctx, time.Now()); err == nil {
			last = ""
		} else if ctx.Err() == nil && err.Error() != last {
			last = err.Error()
			s.log.Warn().Err(err).Str("destination", d.Name).Msg("the destination needs care")
		}
		if !bus.Pause(ctx, roundEvery) {
			return
		}
	}
}

func (k *keeper) round(ctx context.Context, now time.Time) error {
	unmarked, away := k.inspect()
	if k.wasAway && away == nil {
		k.surveyed, k.chored = time.Time{}, time.Time{} // all that had to wait is due
	}
	k.wasAway = away != nil
	var err error
	// A survey that could not finish is not tried again at once, since it visits every job.
	if len(unmarked) > 0 && now.Sub(k.surveyed) >= choreEvery {
		k.surveyed = now
		if err = k.survey(ctx, unmarked); err == nil {
			k.surveyed = time.Time{}
		}
	}
	if away != nil {
		return errors.Join(away, err) // nothing is taken for mended, and nothing expires, without all the copies
	}
	err = errors.Join(err, k.catchUp(ctx))
	if now.Sub(k.chored) < choreEvery {
		return err
	}
	k.chored = now
	err = errors.Join(err, k.spreadKeys(), k.d.Top.AbortUploads(now.Add(-abandonedAfter)))
	if k.d.Expires {
		err = errors.Join(err, k.expire(ctx, now))
	}
	return err
}

// inspect lists the copies that have no mark, and says why others cannot be reached.
func (k *keeper) inspect() (unmarked []int, away error) {
	for i, c := range k.d.Top.In(marks).Copies() {
		if _, err := c.Named(wholeMark); blob.Lost(err) {
			unmarked = append(unmarked, i)
		} else {
			away = errors.Join(away, err)
		}
	}
	return unmarked, away
}

func (k *keeper) spreadKeys() error {
	spread := errors.Join(k.d.KeyLedger().Bucket.Spread()...)
	if keys, err := k.d.Keys(); len(keys) == 0 && err == nil {
		k.published.Clear() // every copy was wiped
	}
	_, err := k.keyFor(k.d)
	return errors.Join(spread, err)
}

// catchUp mends the jobs that were written while a copy was away.
func (k *keeper) catchUp(ctx context.Context) error {
	behind := k.d.Top.In(behindNotes)
	notes, err := behind.Names("")
	if len(notes) == 0 {
		return err
	}
	keys, err := k.d.Keys()
	if err != nil {
		return err
	}
	return each(ctx, notes, func(name string) error {
		if job, ok := noted(name); ok {
			if err := k.mend(job, keys); err != nil {
				return err
			}
		}
		return behind.Delete(name)
	})
}

// survey fills and checks the unmarked copies, which takes a visit to every job. They get their marks only if
// no copy was away, as that one might be the only other to have some job.
func (k *keeper) survey(ctx context.Context, unmarked []int) error {
	copies := k.d.Top.In(marks).Copies()
	for _, i := range unmarked {
		if err := note(copies[i], fillingMark); err != nil {
			return err
		}
	}
	if err := errors.Join(k.spreadKeys(), k.mendAll(ctx, unmarked)); err != nil {
		return err
	}
	for _, i := range unmarked {
		if _, err := copies[i].Named(fillingMark); err != nil {
			return err
		}
		if err := note(copies[i], wholeMark); err != nil {
			return err
		}
	}
	k.log.Info().Str("destination", k.d.Name).Ints("copies", unmarked).Msg("the copies are whole")
	return nil
}

func (k *keeper) mendAll(ctx context.Context, doubted []int) error {
	keys, err := k.d.Keys()
	if err != nil {
		return err
	}
	tenants, err := k.d.Tenants()
	for _, tenant := range tenants {
		jobs, failure := k.d.Jobs(tenant)
		err = errors.Join(err, failure, each(ctx, jobs, func(job events.Ref) error { return k.mend(job, keys, doubted...) }))
	}
	return err
}

// mend gives every copy a job's files, locks and notes.
func (k *keeper) mend(job events.Ref, keys receipt.Keys, doubted ...int) error {
	until, _, err := retainedUntil(k.d, job, keys)
	if err != nil {
		return err
	}
	custody, err := k.d.Custody(job)
	if err != nil {
		return err
	}
	return errors.Join(append(settle(k.d, job, until, doubted...),
		noteDue(k.d, job, until), noteHold(k.d, job, custody.Last(), len(custody.Records)-1))...)
}

// each does a few items at a time. It goes on after a failure, and returns the first.
func each[T any](ctx context.Context, items []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(4)
	for _, item := range items {
		if ctx.Err() == nil {
			group.Go(func() error { return do(item) })
		}
	}
	return errors.Join(group.Wait(), ctx.Err())
}
