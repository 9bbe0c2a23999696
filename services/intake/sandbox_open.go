package intake

import (
	"context"
	"net/http"
	"strings"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/kept"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/prepare"
)

// openSandbox is submit, except that callers who name one persistent sandbox get one open job.
func (s *Service) openSandbox(w http.ResponseWriter, r *http.Request) error {
	ctx := traced(r)
	request, ref, file, err := s.receive(ctx, w, r)
	if err != nil {
		return err
	}
	resolved, reply := file.Job, answer(w, file.Warnings...)
	if _, open := resolved.OpenStep(); !open {
		return contract.Problems{{Field: "steps", Message: "none is open", Fix: "add one, like steps: [{open: true}]"}}
	}
	if resolved.SandboxKey() == "" || resolved.Key() != "" {
		return reply(s.start(ctx, ref, request, resolved, prepare.Retrial{}))
	}
	return reply(s.getOrOpen(ctx, ref.Tenant, request, resolved))
}

func (s *Service) getOrOpen(ctx context.Context, tenant string, request events.Request, stated contract.Job) (events.Status, error) {
	current, err := s.openJobOf(ctx, tenant, stated.SandboxKey())
	if err != nil {
		return events.Status{}, err
	}
	if !current.Exists() {
		status, refusal := s.start(ctx, current.Ref, request, stated, prepare.Retrial{})
		if refusal == nil {
			return status, nil
		}
		// A racer with another job file may have come first.
		head, err := s.logs.Load(ctx, current.Ref)
		if current = head.Job; err != nil || !current.Exists() {
			return events.Status{}, refusal
		}
	}
	if fields := s.prepare.OtherTerms(current, stated); len(fields) > 0 {
		return events.Status{}, events.Refuse(events.Conflict, "the sandbox %s is open in the job %s, which differs from this one in: %s. Use that job, or close it first",
			stated.SandboxKey(), current.ID, strings.Join(fields, ", "))
	}
	return current.Status(), nil
}

// openJobOf returns the job that is open in a sandbox or, if none is, one that does not exist yet. The id of each
// derives from that of the last, so racers choose the same, and the first append settles it.
func (s *Service) openJobOf(ctx context.Context, tenant, key string) (job.Job, error) {
	table := kept.Sandboxes(s.bus, tenant)
	record, _, err := table.Get(ctx, key)
	if err == nil && record.Holder != "" {
		// It may have come by submit.
		if head, err := s.logs.Load(ctx, events.Ref{Tenant: tenant, ID: record.Holder}); err != nil || stillOpen(head.Job) {
			return head.Job, err
		}
	}
	for after := record.OpenedAfter; err == nil; {
		head, err := s.logs.Load(ctx, keyed(tenant, "sandbox\x00"+key+"\x00"+after, 0))
		if err == nil && (head.Expired || head.Exists() && !stillOpen(head.Job)) {
			after = head.ID
			continue
		}
		if err == nil && after != record.OpenedAfter {
			_, err = table.Update(ctx, key, func(record *kept.Sandbox, exists bool) error {
				if record.OpenedAfter = after; !exists {
					return kept.ErrUnchanged
				}
				return nil
			})
		}
		return head.Job, err
	}
	return job.Job{}, err
}

// stillOpen reports whether a job takes commands, or is going to.
func stillOpen(j job.Job) bool {
	if !j.Exists() {
		return false
	}
	_, open := j.Spec().OpenStep()
	return open && !j.Closed()
}
