// Package joblog reads and appends to job logs.
package joblog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/joblog/archive"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/events"
)

// recent is how many jobs are remembered, so that a busy one is not read again from its start. Only recentEnds
// of them may have an outcome, since those are soon of no more use.
const (
	recent     = 512
	recentEnds = 128
)

// Log gives access to every job's log, in NATS or in the archive. It is safe for concurrent use.
type Log struct {
	bus     *bus.Bus
	archive *archive.Archive
	known   *lru.Cache[events.Ref, Head]
	ends    *lru.Cache[events.Ref, struct{}]
}

// Head is a job as of one message of the stream.
type Head struct {
	job.Job
	// Archived marks a final job that has left NATS. Nothing more is to be published for it.
	Archived bool
	// Expired marks a job that no longer exists, and whose id cannot be used again.
	Expired bool

	sequence uint64
	// stored is its entries as they are stored, unless there are too many to Copy.
	stored [][]byte
	// reconnects is the connection's count when the log was read from its start.
	reconnects uint64
}

// New returns the logs on a bus, and in the stores.
func New(b *bus.Bus, files *stores.Set) *Log {
	// These fail only for a size below 1.
	known, _ := lru.New[events.Ref, Head](recent)
	ends, _ := lru.NewWithEvict(recentEnds, func(ref events.Ref, _ struct{}) { known.Remove(ref) })
	return &Log{bus: b, archive: archive.New(b, files), known: known, ends: ends}
}

func (l *Log) remember(head Head) {
	l.known.Add(head.Ref, head)
	if head.Outcome != nil {
		l.ends.Add(head.Ref, struct{}{})
	}
}

// Archive is where the logs go that leave NATS.
func (l *Log) Archive() *archive.Archive { return l.archive }

// Load returns a job as it is now. It always asks the server whether there is more than it remembers. It
// reads a store only for a job that is archived there.
func (l *Log) Load(ctx context.Context, ref events.Ref) (Head, error) {
	head, err := l.load(ctx, ref)
	if err != nil {
		return Head{}, fmt.Errorf("read the log of %s: %w", ref.ID, err)
	}
	return head, nil
}

// Recall returns a job as this process last saw it, and asks nobody. An Append fails if there has been more since.
func (l *Log) Recall(ref events.Ref) (Head, bool) {
	head, ok := l.known.Get(ref)
	return head, ok && head.reconnects == l.bus.Conn.Stats().Reconnects
}

func (l *Log) load(ctx context.Context, ref events.Ref) (Head, error) {
	head, _ := l.known.Get(ref)
	// A server that comes back may lack an entry that it showed, but had not got onto its disk.
	if now := l.bus.Conn.Stats().Reconnects; head.reconnects != now {
		head = Head{reconnects: now}
	}
	head.Ref = ref
	remembered := head.Exists()
	err := l.catchUp(ctx, &head)
	if err != nil && !errors.Is(err, errBroken) {
		return Head{}, err
	}
	if err != nil || !remembered {
		// The archive outranks the stream, which may hold the rest of a log that is being purged, or a first
		// entry that came after the purge.
		if archived, err := l.unarchive(ctx, ref); err != nil || archived.Archived || archived.Expired {
			l.known.Remove(ref)
			return archived, err
		}
	}
	switch {
	case err != nil:
		l.known.Remove(ref)
	case head.Exists():
		l.remember(head)
	}
	return head, err
}

// errBroken is a log that does not go on from where it was.
var errBroken = errors.New("is missing")

// catchUp begins at the log's end, since an empty read from head could not tell "no news" from "purged".
func (l *Log) catchUp(ctx context.Context, head *Head) error {
	last, err := l.bus.Last(ctx, bus.JobLog, head.LogSubject())
	switch {
	case err != nil:
		return err
	case last == nil && head.sequence == 0, last != nil && last.Sequence == head.sequence:
		return nil
	case last == nil:
		return fmt.Errorf("entry %d %w", head.Revision(), errBroken)
	}
	if err := head.take(last.Data, last.Sequence); !errors.Is(err, errBroken) {
		return err
	}
	// The last entry is not the next, so there are others between.
	var unreadable error
	err = l.bus.Each(ctx, bus.JobLog, head.LogSubject(), head.sequence, func(msg *jetstream.RawStreamMsg) bool {
		unreadable = head.take(msg.Data, msg.Sequence)
		return unreadable == nil && msg.Sequence < last.Sequence
	})
	if err := errors.Join(err, unreadable); err != nil || head.sequence >= last.Sequence {
		return err
	}
	return fmt.Errorf("entry %d %w", head.Revision()+1, errBroken)
}

// take adds a stored entry, if it is the next.
func (h *Head) take(data []byte, sequence uint64) error {
	entry, err := events.Decode[events.Entry](data)
	if err != nil {
		return err
	}
	if entry.Revision != h.Revision()+1 {
		return fmt.Errorf("entry %d %w", h.Revision()+1, errBroken)
	}
	h.add(&entry, data, sequence)
	return nil
}

func (h *Head) add(entry *events.Entry, stored []byte, sequence uint64) {
	h.Job, h.sequence = h.With(entry), sequence
	if h.stored = append(slices.Clip(h.stored), stored); len(h.Log) > copiedEntries {
		h.stored = nil
	}
}

func (l *Log) unarchive(ctx context.Context, ref events.Ref) (Head, error) {
	place, err := l.archive.Find(ctx, ref)
	if err != nil || !place.Known() || place.Expired() {
		return Head{Job: job.Job{Ref: ref}, Expired: place.Expired()}, err
	}
	record, err := l.archive.Read(ctx, ref, place)
	if errors.Is(err, archive.ErrExpired) {
		return Head{Job: job.Job{Ref: ref}, Expired: true}, nil
	}
	if err != nil {
		return Head{}, err
	}
	j, err := Fold(ref, record.Log)
	return Head{Job: j, Archived: true}, err
}

// Fold makes a job of its stored entries.
func Fold(ref events.Ref, log [][]byte) (job.Job, error) {
	head := Head{Job: job.Job{Ref: ref}}
	for _, data := range log {
		if err := head.take(data, 0); err != nil {
			return job.Job{}, err
		}
	}
	return head.Job, nil
}

// Append adds an entry after head. It fails with bus.ErrConflict if another scheduler got there first.
func (l *Log) Append(ctx context.Context, head Head, entry *events.Entry) (Head, error) {
	if head.Archived || head.Expired {
		return Head{}, bus.Hopeless(fmt.Errorf("the job %s has ended, and its log is closed", head.ID))
	}
	data, err := events.Encode(entry)
	if err != nil {
		return Head{}, bus.Hopeless(err)
	}
	sequence, err := l.bus.Store(ctx, &nats.Msg{Subject: head.LogSubject(), Data: data}, bus.After(head.sequence))
	if err != nil {
		return Head{}, err
	}
	if head.sequence == 0 {
		// A purged log is as empty as a new one. A writer that stood still for a job's whole life learns of it here,
		// and its entry is never read.
		if place, err := l.archive.Find(ctx, head.Ref); err != nil || place.Known() {
			return Head{}, cmp.Or(err, bus.ErrConflict)
		}
	}
	head.add(entry, data, sequence)
	l.remember(head)
	return head, nil
}
