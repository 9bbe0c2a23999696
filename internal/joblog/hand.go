package joblog

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

const (
	// handPatience is how long a turn may take before it is queued too, in case its worker is dead.
	handPatience = 3 * time.Second
	// copiedEntries bounds a log that goes with a message. A longer one is read from the stream.
	copiedEntries = 64
)

// Hand has a process that calls Work do a turn at once, and returns its report, if it has one. Unless the turn
// was handled, the caller is to queue it.
func (l *Log) Hand(ctx context.Context, head Head, item work.Item) (_ *work.Report, handled bool) {
	if item.Phase != events.PhaseExecute {
		item.Log = head.Copy()
	}
	data, err := events.Encode(item)
	if err != nil {
		return nil, false
	}
	answer, handled := l.bus.Hand(ctx, item.Subject(), data, handPatience)
	if len(answer) == 0 {
		return nil, handled
	}
	report, err := events.Decode[work.Report](answer)
	return &report, err == nil
}

// Copy returns the log for another process to Adopt, or nil.
func (h Head) Copy() *work.Log {
	if h.Archived || h.stored == nil {
		return nil
	}
	return &work.Log{Entries: h.stored, Sequence: h.sequence}
}

// Adopt remembers a log, if there is one, that a scheduler sent just now. Load still asks whether it is the latest.
func (l *Log) Adopt(ref events.Ref, log *work.Log) (_ Head, adopted bool) {
	if log == nil {
		return Head{}, false
	}
	// What it has read already, it need not decode again.
	head, ok := l.Recall(ref)
	if known := len(head.Log); !ok || known > len(log.Entries) || !slices.EqualFunc(head.stored, log.Entries[:known], bytes.Equal) {
		head = Head{Job: job.Job{Ref: ref}, reconnects: l.bus.Conn.Stats().Reconnects}
	}
	for _, data := range log.Entries[len(head.Log):] {
		if head.take(data, log.Sequence) != nil {
			return Head{}, false
		}
	}
	if head.Exists() {
		l.remember(head)
	}
	return head, head.Exists()
}
