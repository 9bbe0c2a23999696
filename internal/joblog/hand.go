package joblog

import (
	"context"
	"time"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

const (
	// handPatience is how long a turn may take before it is queued too, in case its worker is dead.
	handPatience = 3 * time.Second
	// handedEntries bounds a log that goes with its turn. A worker reads a longer one itself.
	handedEntries = 64
)

// Hand has a process that calls Work do a turn at once, and returns its report, if it has one. Unless the turn
// was handled, the caller is to queue it.
func (l *Log) Hand(ctx context.Context, head Head, item work.Item) (_ *work.Report, handled bool) {
	if item.Phase != events.PhaseExecute && len(head.Log) <= handedEntries {
		item.Log, item.Sequence = head.Log, head.sequence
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

// adopt remembers the log that came with a turn. Only a scheduler can send one, and Load still asks whether it is the latest.
func (l *Log) adopt(item work.Item) {
	head := Head{Job: job.Job{Ref: item.Job}, sequence: item.Sequence, reconnects: l.bus.Conn.Stats().Reconnects}
	for _, entry := range item.Log {
		head.Job = head.With(entry)
	}
	if head.Exists() {
		l.known.Add(item.Job, head)
	}
}
