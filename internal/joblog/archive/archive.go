// Package archive keeps finished jobs outside NATS, whose start-up would otherwise grow with them.
//
// A tenant's jobs are archived in numbered batches, in the order of their final statuses. A batch is one
// immutable file in each blob store that its jobs used. NATS keeps a catalog of the batches and an index
// from id to batch, so that asking for a job which is not here takes one message and touches no store.
//
// A batch is written in this order: files, catalog, index, head, and only then the purge of its logs and
// statuses. Each step can be repeated by anybody, so any number of writers may run, and die. A reader looks
// in the log or the status stream first and here second, and so misses no job that moves in between.
//
// An id never leaves the index. It is what keeps a purged log from being begun again.
package archive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/events"
)

// Archive is every tenant's archived jobs. It is safe for concurrent use.
type Archive struct {
	bus    *bus.Bus
	stores *stores.Set
	opened *lru.Cache[fileKey, contents]
}

// New returns the archive of a deployment.
func New(b *bus.Bus, files *stores.Set) *Archive {
	const filesInMemory = 8
	opened, _ := lru.New[fileKey, contents](filesInMemory) // fails only for a size below 1
	return &Archive{bus: b, stores: files, opened: opened}
}

// Record is one job. Its status and its log are the very bytes that NATS held.
type Record struct {
	ID    string       `json:"id"`
	State events.State `json:"state"`
	Ended time.Time    `json:"ended"`
	// Sequence is the one that Status had in its stream, which is the job's place in every listing.
	Sequence uint64   `json:"sequence"`
	Status   []byte   `json:"status"`
	Log      [][]byte `json:"log"`
}

// ErrExpired is the answer for a job that expired after the index was read, or was backed up.
var ErrExpired = errors.New("the job has expired")

// Read returns the job that Find found.
func (a *Archive) Read(ctx context.Context, ref events.Ref, at Place) (Record, error) {
	batch, err := a.batch(ctx, ref.Tenant, at.batch)
	if err != nil {
		return Record{}, err
	}
	if at.part >= len(batch.Parts) {
		return Record{}, fmt.Errorf("the archive's catalog lacks part %d of batch %d of %s", at.part, at.batch, ref.Tenant)
	}
	if batch.Parts[at.part].Empty() {
		return Record{}, ErrExpired
	}
	c, err := a.load(ctx, batch, at.part)
	if err != nil {
		return Record{}, err
	}
	if i := slices.IndexFunc(c.Records, func(r Record) bool { return r.ID == ref.ID }); i >= 0 {
		return c.Records[i], nil
	}
	return Record{}, ErrExpired
}

// fetch returns the body and the sequence of the latest message on a subject. Both are zero if there is none.
func fetch[T any](ctx context.Context, b *bus.Bus, subject string) (body T, sequence uint64, err error) {
	msg, err := b.Last(ctx, bus.Archive, subject)
	if msg == nil {
		return body, 0, err
	}
	if body, err = events.Decode[T](msg.Data); err != nil {
		return body, 0, fmt.Errorf("read %s: %w", subject, err)
	}
	return body, msg.Sequence, nil
}

func subject(tenant, rest string) string { return "triplane.archive." + tenant + "." + rest }
