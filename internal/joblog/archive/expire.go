package archive

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/events"
)

// Expiry says which jobs are to go.
type Expiry struct {
	// Before is the time by which a job must have ended.
	Before time.Time
	// Keep may spare such a job. One that it fails for is spared too. Of a job whose file is lost it gets only the ID.
	Keep func(Record) (bool, error)
	// Proceed is asked before each change, and its error ends the expiry.
	Proceed func() error
}

// Expire deletes a tenant's old jobs, and leaves only their ids. It fails with bus.ErrConflict if another
// writer is doing the same.
func (a *Archive) Expire(ctx context.Context, tenant string, e Expiry) error {
	h, err := a.head(ctx, tenant)
	if err != nil {
		return err
	}
	var failures error
	gone := h.Gone
	for n := h.Gone + 1; n <= h.Last; n++ {
		b, err := a.batch(ctx, tenant, n)
		if err != nil {
			return errors.Join(failures, err)
		}
		// A batch has no parts if it was lost before the catalog was rebuilt.
		if len(b.Parts) > 0 && !slices.ContainsFunc(b.Parts, func(p Part) bool { return p.Oldest.Before(e.Before) }) {
			break
		}
		if err := e.Proceed(); err != nil {
			return errors.Join(failures, err)
		}
		for part := range b.Parts {
			// One store that is away holds up no other.
			failures = errors.Join(failures, a.thin(ctx, &b, part, e))
		}
		if gone == n-1 && !slices.ContainsFunc(b.Parts, func(p Part) bool { return !p.Empty() }) {
			// This is the last look at the batch, so it also finds what writers left who died.
			if err := a.deleteStrays(b); err != nil {
				return errors.Join(failures, err)
			}
			gone = n
		}
	}
	if gone > h.Gone {
		h.Gone = gone
		_, err = a.putHead(ctx, tenant, h)
	}
	return errors.Join(failures, err)
}

// thin replaces one file of a batch with one that lacks the jobs which are to go. The index hears of it
// first, so no reader is sent to a file without the job.
func (a *Archive) thin(ctx context.Context, b *Batch, part int, e Expiry) error {
	old := b.Parts[part]
	if old.Empty() || !old.Oldest.Before(e.Before) {
		return nil
	}
	c, err := a.load(ctx, *b, part)
	if Lost(err) {
		return a.writeOff(ctx, b, part, e)
	}
	if err != nil {
		return err
	}
	var undecided error
	left := contents{Expired: slices.Clone(c.Expired), Replaces: append(slices.Clone(c.Replaces), c.file)}
	for _, r := range c.Records {
		goes, err := a.goes(ctx, b.Tenant, r, e)
		if undecided = cmp.Or(undecided, err); goes {
			left.Expired = append(left.Expired, r.ID)
		} else {
			left.Records = append(left.Records, r)
		}
	}
	going := left.Expired
	if c.file == old.File {
		// The index knows of the others, unless it is older than the file.
		if going = going[len(c.Expired):]; len(going) == 0 {
			return undecided
		}
	}
	if err := a.indexExpired(ctx, b.Tenant, going); err != nil {
		return err
	}
	return errors.Join(undecided, a.replace(ctx, b, part, left))
}

// writeOff expires the jobs of a file that is lost. It may yet come back, so they go only once all of them may.
func (a *Archive) writeOff(ctx context.Context, b *Batch, part int, e Expiry) error {
	if !b.Newest.Before(e.Before) {
		return nil
	}
	ids, err := a.idsAt(ctx, b.Tenant, Place{batch: b.Number, part: part})
	if err != nil {
		return err
	}
	for _, id := range ids {
		if kept, err := e.Keep(Record{ID: id}); err != nil || kept {
			return err
		}
	}
	// The new file comes first, since only the index says what belongs in it.
	if err := a.replace(ctx, b, part, contents{Expired: ids, Replaces: []string{b.Parts[part].File}}); err != nil {
		return err
	}
	return a.indexExpired(ctx, b.Tenant, ids)
}

func (a *Archive) goes(ctx context.Context, tenant string, r Record, e Expiry) (bool, error) {
	if !r.Ended.Before(e.Before) {
		return false, nil
	}
	kept, err := e.Keep(r)
	if err != nil || !kept {
		return err == nil, err
	}
	// A writer may have died after the index had let go of the job.
	place, err := a.Find(ctx, events.Ref{Tenant: tenant, ID: r.ID})
	return place.Expired(), err
}

func (a *Archive) replace(ctx context.Context, b *Batch, part int, c contents) error {
	old := b.Parts[part]
	file, err := a.write(*b, old.Store, c)
	if err != nil {
		return err
	}
	thinner := *b
	thinner.Parts = slices.Clone(b.Parts)
	thinner.Parts[part] = c.describe(old.Store, file)
	if thinner.sequence, err = bus.Publish(ctx, a.bus, batchSubject(b.Tenant, b.Number), thinner, bus.After(b.sequence)); err != nil {
		return err
	}
	*b = thinner
	return a.stores.History(b.Tenant, old.Store).Delete(c.Replaces[len(c.Replaces)-1])
}

// deleteStrays is for an empty batch alone, since of any other a writer may be storing the next file just then.
func (a *Archive) deleteStrays(b Batch) error {
	for _, p := range b.Parts {
		bucket := a.stores.History(b.Tenant, p.Store)
		names, err := bucket.Names(filePrefix(b.Number))
		for _, name := range names {
			if !slices.ContainsFunc(b.Parts, func(kept Part) bool { return kept.File == name }) {
				err = errors.Join(err, bucket.Delete(name))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
