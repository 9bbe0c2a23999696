// Package board keeps track of a tenant's jobs that are live or ended lately, so that counting them, or
// finding those that wait for a person, does not read every status each time.
//
// It is only a cache of the status stream and the archive. It is filled when first asked, and then reads what is new.
package board

import (
	"context"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/joblog/archive"
	"github.com/triplane-run/triplane/pkg/events"
)

const (
	// Memory is how long a job that has ended stays on the board.
	Memory = 24 * time.Hour
	// capacity bounds those jobs, which take some 200 bytes each.
	capacity = 100_000
	// tidyEvery spaces out the work that costs by the job.
	tidyEvery = time.Minute
)

// Line is the part of a status that the board keeps.
type Line struct {
	ID         string          `json:"id"`
	State      events.State    `json:"state"`
	Reason     events.Reason   `json:"reason"`
	WaitingFor events.WaitKind `json:"waiting_for"`
	QueuedMS   *int64          `json:"queued_ms"`
	CreatedAt  time.Time       `json:"created_at"`
	UpdatedAt  time.Time       `json:"updated_at"`
	// Sequence is that of the status in its stream.
	Sequence uint64 `json:"-"`
}

// Board is one tenant's. It is safe for concurrent use.
type Board struct {
	bus      *bus.Bus
	archive  *archive.Archive
	tenant   string
	capacity int

	// turn is a lock for which a request can stop waiting.
	turn chan struct{}
	// lines has the jobs that do not wait.
	lines map[string]Line
	waits waits
	// The board has every status up to these sequences, of those in NATS and of those that left it.
	inNATS, inArchive uint64
	tidied            time.Time
	// checked is the sequence up to which no job has vanished unnoticed.
	checked uint64
	// incomplete is the latest end that a job which is left out may have.
	incomplete time.Time
}

// New reads nothing.
func New(b *bus.Bus, a *archive.Archive, tenant string) *Board {
	return &Board{bus: b, archive: a, tenant: tenant, capacity: capacity, turn: make(chan struct{}, 1), lines: map[string]Line{}, waits: newWaits()}
}

// ForPeople returns the sequences of the statuses of the jobs that only a person can move on, the longest to wait first.
func (b *Board) ForPeople(ctx context.Context) (statuses []uint64, err error) {
	err = b.with(ctx, func() { statuses = slices.Sorted(maps.Values(b.waits.forPeople)) })
	return statuses, err
}

// Overview counts the jobs, with those that ended in the last window, which is no longer than Memory.
func (b *Board) Overview(ctx context.Context, window time.Duration) (o events.Overview, err error) {
	err = b.with(ctx, func() {
		o = count(maps.Values(b.lines), time.Now(), window)
		if o.Waiting = len(b.waits.all); b.incomplete.After(o.Ended.Start) {
			o.IncompleteBefore = b.incomplete
		}
	})
	return o, err
}

// with brings the board up to date, and lets look see it.
func (b *Board) with(ctx context.Context, look func()) error {
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// NATS comes first, so a job that is archived meanwhile is seen twice rather than never.
	err := b.bus.Each(ctx, bus.Statuses, events.StatusSubjects(b.tenant), b.inNATS, func(msg *jetstream.RawStreamMsg) bool {
		b.note(msg.Sequence, msg.Data)
		b.inNATS = msg.Sequence
		return true
	})
	if err == nil {
		err = b.readArchive(ctx)
	}
	if err == nil && time.Since(b.tidied) > tidyEvery {
		err = b.tidy(ctx)
	}
	if err == nil {
		look()
	}
	return err
}

func (b *Board) note(sequence uint64, status []byte) {
	line := Line{Sequence: sequence}
	switch {
	case json.Unmarshal(status, &line) != nil || sequence <= b.lines[line.ID].Sequence:
	case b.waits.note(line):
		delete(b.lines, line.ID)
	default:
		b.lines[line.ID] = line
	}
}

// readArchive reads the jobs that ended and left NATS while the board was not looking.
func (b *Board) readArchive(ctx context.Context) error {
	read, through := 0, b.inNATS
	for batch, err := range b.archive.Before(ctx, b.tenant, math.MaxUint64) {
		if err != nil {
			return err
		}
		if through = max(through, batch.Through); batch.Through <= b.inArchive || time.Since(batch.Newest) > Memory {
			break
		}
		if read >= b.capacity {
			b.leaveOut(batch.Newest)
			break
		}
		n, err := b.readBatch(ctx, batch)
		if read += n; err != nil {
			return err
		}
	}
	b.inArchive = through
	return nil
}

func (b *Board) readBatch(ctx context.Context, batch archive.Batch) (read int, _ error) {
	for i, part := range batch.Parts {
		if part.Empty() {
			continue
		}
		records, err := b.archive.Records(ctx, batch, i)
		if archive.Lost(err) {
			b.leaveOut(batch.Newest)
		} else if err != nil {
			return read, err
		}
		for _, r := range records {
			b.note(r.Sequence, r.Status)
		}
		read += len(records)
	}
	return read, nil
}

func (b *Board) leaveOut(ended time.Time) {
	if ended.After(b.incomplete) {
		b.incomplete = ended
	}
}

// dropVanished drops the jobs that ended and expired unseen. That takes a list of all the others, so it is done
// only if statuses have left NATS that the board may not have read.
func (b *Board) dropVanished(ctx context.Context) error {
	left, err := b.archive.Through(ctx, b.tenant)
	if err != nil || left <= b.checked {
		return err
	}
	subjects, err := b.bus.Tally(ctx, bus.Statuses, events.StatusSubjects(b.tenant))
	if err != nil {
		return err
	}
	present := make(map[string]bool, len(subjects))
	for subject := range subjects {
		ref, _ := bus.JobOf(subject)
		present[ref.ID] = true
	}
	b.waits.keepOnly(present)
	maps.DeleteFunc(b.lines, func(id string, line Line) bool { return !line.State.Final() && !present[id] })
	b.checked = left
	return nil
}

// tidy drops the jobs that have vanished, and those that ended long ago or are too many.
func (b *Board) tidy(ctx context.Context) error {
	if err := b.dropVanished(ctx); err != nil {
		return err
	}
	var ended []Line
	for id, line := range b.lines {
		switch {
		case !line.State.Final():
		case time.Since(line.UpdatedAt) <= Memory:
			ended = append(ended, line)
		default:
			delete(b.lines, id)
		}
	}
	slices.SortFunc(ended, func(a, b Line) int { return a.UpdatedAt.Compare(b.UpdatedAt) })
	for _, line := range ended[:max(len(ended)-b.capacity, 0)] {
		b.leaveOut(line.UpdatedAt)
		delete(b.lines, line.ID)
	}
	b.tidied, b.checked = time.Now(), max(b.checked, b.inNATS)
	return nil
}
