package archive

import (
	"context"
	"fmt"
	"iter"
	"strconv"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/events"
)

// Batch is an entry of a tenant's catalog. It holds the jobs whose final statuses came after the previous
// batch's.
type Batch struct {
	Tenant string `json:"tenant"`
	// Number counts from 1.
	Number int `json:"number"`
	// Through and Newest are the highest Sequence and the latest end in this batch or any before it.
	Through uint64    `json:"through"`
	Newest  time.Time `json:"newest"`
	Parts   []Part    `json:"parts"`

	sequence uint64
}

// Part is the jobs of a batch that lie in one store. A job's log stays in the store of its other files.
type Part struct {
	Store string `json:"store"`
	File  string `json:"file"`
	// States are those that its jobs ended in, and Oldest is when the first did. Both are zero once all have expired.
	States []events.State `json:"states"`
	Oldest time.Time      `json:"oldest"`
	// Traits spares a search the files that have nothing for it.
	Traits bloom `json:"traits"`
}

// Empty reports whether every job of the part has expired.
func (p Part) Empty() bool { return len(p.States) == 0 }

// next begins the batch after this one.
func (b Batch) next() Batch {
	return Batch{Tenant: b.Tenant, Number: b.Number + 1, Through: b.Through, Newest: b.Newest}
}

func (b *Batch) add(store, file string, c contents) {
	b.Parts = append(b.Parts, c.describe(store, file))
	for _, r := range c.Records {
		if b.Through = max(b.Through, r.Sequence); r.Ended.After(b.Newest) {
			b.Newest = r.Ended
		}
	}
}

func batchSubject(tenant string, number int) string {
	return subject(tenant, "batch."+strconv.Itoa(number))
}

// lookUp returns a batch with no Number if there is none.
func (a *Archive) lookUp(ctx context.Context, tenant string, number int) (Batch, error) {
	b, sequence, err := fetch[Batch](ctx, a.bus, batchSubject(tenant, number))
	b.Tenant, b.sequence = tenant, sequence
	return b, err
}

func (a *Archive) batch(ctx context.Context, tenant string, number int) (Batch, error) {
	b, err := a.lookUp(ctx, tenant, number)
	if err == nil && b.Number != number {
		err = fmt.Errorf("the archive's catalog lacks batch %d of %s", number, tenant)
	}
	return b, err
}

// head is how far a tenant's archive has come.
type head struct {
	// Gone is the last batch up to which all have expired, and Last the last that is in the index.
	Gone int `json:"gone"`
	Last int `json:"last"`
	// Purging is set while jobs of Last may still be in NATS too.
	Purging bool `json:"purging"`

	sequence uint64
}

func (a *Archive) head(ctx context.Context, tenant string) (head, error) {
	h, sequence, err := fetch[head](ctx, a.bus, subject(tenant, "head"))
	h.sequence = sequence
	return h, err
}

func (a *Archive) putHead(ctx context.Context, tenant string, h head) (_ head, err error) {
	h.sequence, err = bus.Publish(ctx, a.bus, subject(tenant, "head"), h, bus.After(h.sequence))
	return h, err
}

// Through returns the sequence up to which a tenant's final statuses may have left NATS.
func (a *Archive) Through(ctx context.Context, tenant string) (uint64, error) {
	h, err := a.head(ctx, tenant)
	if err != nil {
		return 0, err
	}
	last, err := a.batch(ctx, tenant, h.Last)
	return last.Through, err
}

// Before yields, newest first, the batches that may hold a job with a lower Sequence than this one. An error
// is the last thing yielded.
func (a *Archive) Before(ctx context.Context, tenant string, sequence uint64) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		h, err := a.head(ctx, tenant)
		n := h.Last
		if err == nil && n > h.Gone {
			n, err = a.search(ctx, tenant, h, sequence-1)
		}
		for ; err == nil && n > h.Gone; n-- {
			var b Batch
			if b, err = a.batch(ctx, tenant, n); err == nil && !yield(b, nil) {
				return
			}
		}
		if err != nil {
			yield(Batch{}, err)
		}
	}
}

// search returns the first batch that reaches a sequence, or the last of all. It tries that end first,
// since most lists stay near it.
func (a *Archive) search(ctx context.Context, tenant string, h head, sequence uint64) (int, error) {
	low, high := h.Gone+1, h.Last
	for probe := high - 1; low < high; probe = (low + high) / 2 {
		b, err := a.batch(ctx, tenant, probe)
		switch {
		case err != nil:
			return 0, err
		case b.Through >= sequence:
			high = probe
		default:
			low = probe + 1
		}
	}
	return high, nil
}
