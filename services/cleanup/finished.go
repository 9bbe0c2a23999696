package cleanup

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/joblog/archive"
	"github.com/triplane-run/triplane/pkg/events"
)

// finished lists the first of a tenant's finished jobs that are still in NATS. A status that changes gets a new
// sequence, so none is read twice, and a job that goes on waiting costs nothing.
type finished struct {
	// jobs have neither their logs nor their statuses.
	jobs []archive.Record
	// read is the sequence of the last status that was seen, and reconnects the connection's count before the first.
	read, reconnects uint64
}

func (s *service) finishedOf(tenant string) *finished {
	if s.finished == nil {
		s.finished = map[string]*finished{}
	}
	// A server that comes back may give a sequence out again, if it had not got the first message onto its disk.
	if f, now := s.finished[tenant], s.bus.Conn.Stats().Reconnects; f == nil || f.reconnects != now {
		s.finished[tenant] = &finished{reconnects: now}
	}
	return s.finished[tenant]
}

// readOn drops the jobs that are archived, and adds others for as long as it finds some and more are wanted.
func (f *finished) readOn(ctx context.Context, b *bus.Bus, last archive.Batch, wanted func([]archive.Record) bool) error {
	f.jobs = slices.DeleteFunc(f.jobs, func(r archive.Record) bool { return r.Sequence <= last.Through })
	if !wanted(f.jobs) {
		return nil
	}
	return b.Each(ctx, bus.Statuses, events.StatusSubjects(last.Tenant), max(f.read, last.Through), func(msg *jetstream.RawStreamMsg) bool {
		var status struct {
			State events.State `json:"state"`
			Ended time.Time    `json:"updated_at"`
		}
		if ref, ok := bus.JobOf(msg.Subject); ok && json.Unmarshal(msg.Data, &status) == nil && status.State.Final() {
			f.jobs = append(f.jobs, archive.Record{ID: ref.ID, State: status.State, Ended: status.Ended, Sequence: msg.Sequence})
		}
		f.read = msg.Sequence
		return wanted(f.jobs)
	})
}
