package archive

import (
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/events"
)

// Add archives final jobs, which are listed by their blob store, as the batch after the one that Settle
// returned. They stay in NATS until the next Settle. It fails with bus.ErrConflict if another writer got
// there first.
func (a *Archive) Add(ctx context.Context, last Batch, jobs map[string][]Record) error {
	b := last.next()
	for _, store := range slices.Sorted(maps.Keys(jobs)) {
		c := contents{Records: jobs[store]}
		file, err := a.write(b, store, c)
		if err != nil {
			return err
		}
		b.add(store, file, c)
		a.signpost(b.Tenant, store)
	}
	_, err := bus.Publish(ctx, a.bus, batchSubject(b.Tenant, b.Number), b, bus.After(0))
	if errors.Is(err, bus.ErrConflict) {
		// A cluster also says so of a write that it may yet lose, and then the number is still to be had.
		if winner, failure := a.batch(ctx, b.Tenant, b.Number); failure == nil {
			return errors.Join(err, a.discard(b, winner))
		}
	}
	return err
}

// discard deletes the files of a batch that did not get its number, but for those that the winner has too.
func (a *Archive) discard(loser, winner Batch) (err error) {
	for _, p := range loser.Parts {
		if !slices.ContainsFunc(winner.Parts, func(kept Part) bool { return kept.File == p.File }) {
			err = errors.Join(err, a.stores.History(loser.Tenant, p.Store).Delete(p.File))
		}
	}
	return err
}

// Settle finishes the batch that was last added, by whichever writer, and returns it. It fails with
// bus.ErrConflict if another is doing the same.
func (a *Archive) Settle(ctx context.Context, tenant string) (Batch, error) {
	h, err := a.head(ctx, tenant)
	for err == nil {
		if h.Purging {
			if h, err = a.purge(ctx, tenant, h); err != nil {
				break
			}
		}
		var added Batch
		if added, err = a.lookUp(ctx, tenant, h.Last+1); err == nil && added.Number == 0 {
			return a.batch(ctx, tenant, h.Last)
		}
		if err == nil {
			h, err = a.enter(ctx, added, h)
		}
	}
	return Batch{}, err
}

// places reads from a batch's files where each of its jobs lies. Those of a file that is lost stay in NATS.
func (a *Archive) places(ctx context.Context, b Batch) (map[string]Place, error) {
	places := map[string]Place{}
	for i := range b.Parts {
		c, err := a.load(ctx, b, i)
		if err != nil && !Lost(err) {
			return nil, err
		}
		for _, r := range c.Records {
			if !places[r.ID].Expired() {
				places[r.ID] = Place{batch: b.Number, part: i}
			}
		}
		for _, id := range c.Expired {
			places[id] = expired
		}
	}
	return places, nil
}

func (a *Archive) enter(ctx context.Context, b Batch, h head) (head, error) {
	places, err := a.places(ctx, b)
	if err == nil {
		err = a.index(ctx, b.Tenant, places)
	}
	if err != nil {
		return h, err
	}
	h.Last, h.Purging = b.Number, true
	return a.putHead(ctx, b.Tenant, h)
}

func (a *Archive) purge(ctx context.Context, tenant string, h head) (head, error) {
	b, err := a.batch(ctx, tenant, h.Last)
	if err != nil {
		return h, err
	}
	places, err := a.places(ctx, b)
	for _, p := range b.Parts { // whoever archives is now done with them
		a.opened.Remove(fileKey{tenant, p.Store, p.File})
	}
	if err == nil {
		err = inParallel(slices.Collect(maps.Keys(places)), func(id string) error { return a.Purge(ctx, events.Ref{Tenant: tenant, ID: id}) })
	}
	if err != nil {
		return h, err
	}
	h.Purging = false
	return a.putHead(ctx, tenant, h)
}

// Purge takes the log and the status of a job that Find knows out of NATS.
func (a *Archive) Purge(ctx context.Context, ref events.Ref) error {
	if err := a.bus.Purge(ctx, bus.JobLog, ref.LogSubject()); err != nil {
		return err
	}
	if err := a.bus.PurgeMirrored(ctx, ref); err != nil {
		return err
	}
	return a.bus.Purge(ctx, bus.Statuses, ref.StatusSubject())
}

// inParallel hides a cluster's round trips, with too few at a time to crowd out the running jobs.
func inParallel(all []string, do func(string) error) error {
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(4)
	for _, one := range all {
		if failed.Err() == nil {
			group.Go(func() error { return do(one) })
		}
	}
	return group.Wait()
}
