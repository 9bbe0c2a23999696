package desk

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

// How long news waits for more, so that a run of commands shares one report and one checkpoint.
const (
	reportWithin = 100 * time.Millisecond
	saveWithin   = time.Second
	// patience is for what input may have made a running command change.
	patience = 30 * time.Second
	// mostEnds keeps the job well below its limit on commands whose end is not logged.
	mostEnds = events.MaxUnfinished / 4
)

// ledger is what the scheduler has yet to learn.
type ledger struct {
	ends []*Command
	// reportAt and saveAt are zero while there is nothing to report, or to save.
	reportAt, saveAt time.Time
	// unsaved has the commands that have ended, and that no logged checkpoint follows.
	unsaved map[int]bool
}

func sooner(at *time.Time, within time.Duration) {
	if then := time.Now().Add(within); at.IsZero() || then.Before(*at) {
		*at = then
	}
}

func (l *ledger) dirty(within time.Duration) { sooner(&l.saveAt, within) }

func (l *ledger) ended(c *Command) {
	l.ends = append(l.ends, c)
	if sooner(&l.reportAt, reportWithin); len(l.ends) >= mostEnds {
		sooner(&l.reportAt, 0)
	}
	if c.Read == nil {
		if l.unsaved == nil {
			l.unsaved = map[int]bool{}
		}
		l.unsaved[c.Number] = true
		l.dirty(saveWithin)
	}
}

// Batch is one report's worth.
type Batch struct {
	Ended []*Command
	// Save asks for a checkpoint, which must be begun after the batch was taken.
	Save   bool
	covers []int
}

// Due waits until there is something to report, and reports false if ctx ends first. Only one batch may be in hand.
func (d *Desk) Due(ctx context.Context) (Batch, bool) {
	for ctx.Err() == nil {
		d.mu.Lock()
		next, save, changed := d.reportAt, d.saveAt, d.changed
		d.mu.Unlock()
		if next.IsZero() || !save.IsZero() && save.Before(next) {
			next = save
		}
		var timer <-chan time.Time
		if now := time.Now(); next.After(now) {
			timer = time.After(next.Sub(now))
		} else if !next.IsZero() {
			return d.Batch(!save.IsZero() && !save.After(now)), true
		}
		select {
		case <-changed:
		case <-timer:
		case <-ctx.Done():
		}
	}
	return Batch{}, false
}

// Batch takes all that there is to report, at once.
func (d *Desk) Batch(save bool) Batch {
	d.mu.Lock()
	defer d.mu.Unlock()
	b := Batch{Ended: d.ends, Save: save}
	d.ends, d.reportAt = nil, time.Time{}
	if save {
		b.covers, d.saveAt = slices.Collect(maps.Keys(d.unsaved)), time.Time{}
	}
	return b
}

// Logged drops what the log and the store now have.
func (d *Desk) Logged(b Batch) {
	d.update(func() {
		for _, c := range b.Ended {
			d.forget(c.Number)
		}
		for _, n := range b.covers {
			delete(d.unsaved, n)
		}
	})
}

// Settle waits until a revision's network is in force, and a command's end and changes are logged.
func (d *Desk) Settle(ctx context.Context, s work.Settle) (settled work.Settled) {
	d.update(func() {
		if c := d.commands[s.Save]; c != nil && c.end != nil && len(d.ends) > 0 {
			sooner(&d.reportAt, 0)
		}
		if d.unsaved[s.Save] && !d.saveAt.IsZero() {
			d.dirty(0)
		}
	})
	d.await(ctx, func() bool {
		// What ran in an earlier sandbox may have been rolled back, which only the log can say.
		settled.Gone = d.over || s.Save != 0 && (d.first == 0 || s.Save < d.first)
		settled.Done = !settled.Gone && d.enforced >= s.Revision && s.Save <= d.taken && d.commands[s.Save] == nil && !d.unsaved[s.Save]
		return settled.Done || settled.Gone
	})
	return settled
}
