// Package joblog reads and appends to job logs.
package joblog

import (
	"context"
	"errors"
	"fmt"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/internal/telemetry"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

// recent is how many jobs are remembered, so that a busy one is not read again from its start.
const recent = 512

// Log gives access to every job's log. It is safe for concurrent use.
type Log struct {
	bus   *bus.Bus
	known *lru.Cache[events.Ref, Head]
}

// Head is a job as of one message of the stream.
type Head struct {
	job.Job
	sequence uint64
	// reconnects is the connection's count when the log was read from its start.
	reconnects uint64
}

// New returns the logs on a bus.
func New(b *bus.Bus, _ *stores.Set) *Log {
	known, _ := lru.New[events.Ref, Head](recent) // fails only for a size below 1
	return &Log{bus: b, known: known}
}

// Load returns a job as it is now. It always asks the server whether there is more than it remembers.
func (l *Log) Load(ctx context.Context, ref events.Ref) (Head, error) {
	head, _ := l.known.Get(ref)
	// A server that comes back may lack an entry that it showed, but had not got onto its disk.
	if now := l.bus.Conn.Stats().Reconnects; head.reconnects != now {
		head = Head{reconnects: now}
	}
	head.Ref = ref
	var unreadable error
	err := l.bus.Each(ctx, bus.JobLog, ref.LogSubject(), head.sequence, func(msg *jetstream.RawStreamMsg) bool {
		entry, err := events.Decode[events.Entry](msg.Data)
		if err == nil && entry.Revision != head.Revision()+1 {
			err = fmt.Errorf("entry %d is missing", head.Revision()+1)
		}
		if unreadable = err; err == nil {
			head.Job, head.sequence = head.With(&entry), msg.Sequence
		}
		return err == nil
	})
	if err := errors.Join(err, unreadable); err != nil {
		return Head{}, fmt.Errorf("read the log of %s: %w", ref.ID, err)
	}
	if head.Exists() {
		l.known.Add(ref, head)
	}
	return head, nil
}

// Append adds an entry after head. It fails with bus.ErrConflict if another scheduler got there first.
func (l *Log) Append(ctx context.Context, head Head, entry *events.Entry) (Head, error) {
	sequence, err := bus.Publish(ctx, l.bus, head.LogSubject(), entry, bus.After(head.sequence))
	if err != nil {
		return Head{}, err
	}
	head.Job, head.sequence = head.With(entry), sequence
	l.known.Add(head.Ref, head)
	return head, nil
}

var worker = map[events.Phase]string{
	events.PhaseSeal: "evidence", events.PhaseReceipt: "evidence", events.PhaseAct: "scheduler", events.PhaseClean: "cleanup",
}

// Work handles the turns of one phase, so many at a time, until ctx ends. It drops a turn that the job
// has left behind, and sends what do returns, if anything, to the scheduler.
func (l *Log) Work(ctx context.Context, phase events.Phase, slots int, do func(context.Context, job.Job) (*work.Report, error)) error {
	return l.bus.Consume(ctx, bus.WorkQueue(phase), slots, bus.Decoded(func(ctx context.Context, item work.Item) error {
		head, err := l.Load(ctx, item.Job)
		if err != nil || head.Phase != phase || head.Turn != item.Turn {
			return err
		}
		end := telemetry.Span(worker[phase], string(phase), item.Job)
		report, err := do(ctx, head.Job)
		end(err)
		if err != nil || report == nil {
			return err
		}
		report.Turn = item.Turn
		// What was done is reported even by a service that is shutting down.
		_, err = bus.Publish(context.WithoutCancel(ctx), l.bus, bus.ReportSubject(item.Job), report)
		return err
	}))
}
