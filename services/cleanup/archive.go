package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/joblog/archive"
	"github.com/triplane-run/triplane/pkg/events"
)

const (
	// A batch is read whole for any one of its jobs, so it is bounded in number and in bytes.
	batchJobs  = 500
	batchBytes = 8 << 20
	// afterglow leaves a final status to subscribers who lag, however fast other jobs end.
	afterglow = time.Minute
)

// archiveDue moves a tenant's finished jobs out of NATS, batch by batch, until none is due.
func (s *service) archiveDue(ctx context.Context, tenant string, now time.Time) error {
	for added := false; ; added = true {
		last, err := s.logs.Archive().Settle(ctx, tenant)
		if err != nil {
			return err
		}
		if added {
			s.bus.Log.Info().Str("tenant", tenant).Int("batch", last.Number).Msg("archived finished jobs")
		}
		jobs, err := s.due(ctx, last, now)
		if err != nil || len(jobs) == 0 {
			return err
		}
		if err := s.unlessBackingUp(ctx); err != nil {
			return err
		}
		byStore, err := s.gather(ctx, tenant, jobs)
		if err == nil && len(byStore) > 0 {
			err = s.logs.Archive().Add(ctx, last, byStore)
		}
		if err != nil {
			return err
		}
	}
}

// due returns the jobs of the next batch, as yet without their logs.
func (s *service) due(ctx context.Context, last archive.Batch, now time.Time) ([]archive.Record, error) {
	rule := archiveRule{keep: s.config.History.Recent(), age: s.config.History.ArchiveAge(), now: now}
	enough, err := s.bus.Count(ctx, bus.Statuses)
	crowded := int(enough) >= rule.keep+rule.size()
	if err != nil || !crowded && rule.age == 0 {
		return nil, err
	}
	finished := s.finishedOf(last.Tenant)
	err = finished.readOn(ctx, s.bus, last, func(jobs []archive.Record) bool {
		return len(jobs) < rule.keep+rule.size() && (crowded || len(jobs) == 0 || rule.old(jobs[len(jobs)-1].Ended))
	})
	if err != nil {
		return nil, err
	}
	due := slices.Clone(rule.choose(finished.jobs))
	if len(due) == 0 {
		return nil, nil
	}
	for i := range due {
		status, err := s.bus.At(ctx, bus.Statuses, due[i].Sequence)
		if err != nil {
			return nil, err
		}
		if status == nil { // it was a leftover, or another cleanup is ahead
			delete(s.finished, last.Tenant)
			return s.due(ctx, last, now)
		}
		due[i].Status = status.Data
	}
	var feeds []bus.Queue
	for _, webhook := range s.config.Tenants[last.Tenant].Webhooks {
		feeds = append(feeds, bus.HookFeed(last.Tenant, webhook.Name))
	}
	unread, err := s.bus.Unread(ctx, feeds...)
	return while(due, func(r archive.Record) bool { return r.Sequence < unread }), err
}

// archiveRule says which finished jobs leave NATS. It lets a few more gather than must, so that files are few.
type archiveRule struct {
	keep int
	// age is 0 if jobs may stay for any time.
	age time.Duration
	now time.Time
}

func (r archiveRule) size() int { return min(r.keep, batchJobs) }

func (r archiveRule) old(ended time.Time) bool { return r.age > 0 && r.now.Sub(ended) >= r.age }

// choose takes a batch from the start of the finished jobs, of which it need see no more than keep and a batch.
func (r archiveRule) choose(finished []archive.Record) []archive.Record {
	first := finished[:min(len(finished), r.size())]
	switch {
	case len(finished) >= r.keep+r.size() && r.now.Sub(first[len(first)-1].Ended) >= afterglow:
		return first
	case len(first) > 0 && r.old(first[0].Ended.Add(r.age/10)):
		return while(finished[:min(len(finished), batchJobs)], func(j archive.Record) bool { return r.old(j.Ended) })
	default:
		return nil
	}
}

func while(jobs []archive.Record, holds func(archive.Record) bool) []archive.Record {
	if i := slices.IndexFunc(jobs, func(r archive.Record) bool { return !holds(r) }); i >= 0 {
		return jobs[:i]
	}
	return jobs
}

// gather reads the logs of as many of the jobs as fit in a batch, and lists them by their blob store.
func (s *service) gather(ctx context.Context, tenant string, jobs []archive.Record) (map[string][]archive.Record, error) {
	byStore, size := map[string][]archive.Record{}, 0
	for _, r := range jobs {
		ref := events.Ref{Tenant: tenant, ID: r.ID}
		err := s.bus.Each(ctx, bus.JobLog, ref.LogSubject(), 0, func(msg *jetstream.RawStreamMsg) bool {
			r.Log, size = append(r.Log, msg.Data), size+len(msg.Data)
			return true
		})
		if err != nil {
			return nil, err
		}
		switch j, err := joblog.Fold(ref, r.Log); {
		case err == nil && j.Phase == events.PhaseDone:
			store := j.Submission.Stores.Blobs
			byStore[store] = append(byStore[store], r)
		default:
			if err := s.dropLeftover(ctx, ref, err); err != nil {
				return nil, err
			}
		}
		if size += len(r.Status); size >= batchBytes {
			break
		}
	}
	return byStore, nil
}

// dropLeftover is for a final status with no whole log behind it. Unless that is damage, the job is archived
// already: another cleanup is ahead, or a scheduler repeated the status just as it was purged.
func (s *service) dropLeftover(ctx context.Context, ref events.Ref, unreadable error) error {
	place, err := s.logs.Archive().Find(ctx, ref)
	switch {
	case err != nil:
		return err
	case place.Known():
		return s.logs.Archive().Purge(ctx, ref)
	default:
		return errors.Join(fmt.Errorf("the job %s has a final status, but no whole log", ref.ID), unreadable)
	}
}
