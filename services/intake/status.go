package intake

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/events"
)

func (s *Service) statusRoutes() []Route {
	return []Route{
		{
			Pattern: "GET /v1/jobs", Need: Read, Summary: "List the jobs that changed last, newest first",
			Query:  map[string]string{"state": "Only jobs in this state", "limit": "At most so many; 50 by default"},
			Answer: JSON[[]events.Status](), serve: s.list,
		},
		{Pattern: "GET /v1/jobs/{id}", Need: Read, Summary: "Get a job's status", Answer: theStatus, serve: s.status},
		{Pattern: "GET /v1/jobs/{id}/watch", Need: Read, Summary: "Follow a job's status until it is final", Answer: Lines[events.Status](), serve: s.watch},
		{Pattern: "GET /v1/jobs/{id}/events", Need: Read, Summary: "Get a job's log", Answer: JSON[[]events.Entry](), serve: s.history},
		{
			Pattern: "GET /v1/jobs/{id}/logs/{step}/{stream}", Need: Read, Summary: "Read a command's stdout or stderr",
			Query:  map[string]string{"follow": "true to keep reading until the command ends", "try": "Which try; the latest by default", "offset": "The byte to start from"},
			Answer: octets, serve: s.log,
		},
	}
}

func (s *Service) status(w http.ResponseWriter, r *http.Request) error {
	j, err := s.job(r)
	if err != nil {
		return err
	}
	return writeJSON(w, j.Status())
}

func (s *Service) history(w http.ResponseWriter, r *http.Request) error {
	j, err := s.job(r)
	if err != nil {
		return err
	}
	return writeJSON(w, j.Log)
}

// watch streams the status, one line now and one after each change, until the job is final.
func (s *Service) watch(w http.ResponseWriter, r *http.Request) error {
	j, err := s.job(r)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	sent := 0
	return s.follow(r.Context(), j.Ref, func(j job.Job) (again, error) {
		if j.Revision() > sent {
			sent = j.Revision()
			if err := json.NewEncoder(flushing{w}).Encode(j.Status()); err != nil {
				return enough, err
			}
		}
		if j.Phase == events.PhaseDone {
			return enough, nil
		}
		return afterChange, nil
	})
}

// again is when a follower wants to see a job again.
type again int

const (
	enough again = iota
	afterChange
	atOnce
)

// follow shows a job to see, again and again.
func (s *Service) follow(ctx context.Context, ref events.Ref, see func(job.Job) (again, error)) error {
	// A status is only the sign to read the log again. One can be missed while NATS is away.
	const recheck = 2 * time.Second
	changed := make(chan struct{}, 1)
	subscription, err := s.bus.Conn.Subscribe(ref.StatusSubject(), func(*nats.Msg) {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }()
	for {
		head, err := s.logs.Load(ctx, ref)
		if err != nil {
			return err
		}
		next, err := see(head.Job)
		if err != nil || next == enough {
			return err
		}
		if next == afterChange {
			select {
			case <-changed:
			case <-time.After(recheck):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

// number reads a query parameter that cannot be negative.
func number(r *http.Request, name string, fallback int64) (int64, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 {
		return 0, events.Refuse(events.Invalid, "%s must be a whole number, not %q", name, text)
	}
	return n, nil
}

// list gives the jobs that changed last, newest first.
func (s *Service) list(w http.ResponseWriter, r *http.Request) error {
	limit, err := number(r, "limit", 50)
	if err != nil {
		return err
	}
	state := events.State(r.URL.Query().Get("state"))
	if state != "" && !slices.Contains(events.States, state) {
		return events.Refuse(events.Invalid, "no state is named %q: the states are %v", state, events.States)
	}
	end, err := s.bus.End(r.Context(), bus.Statuses)
	if err != nil {
		return err
	}
	// A stream is read forwards only, so this reads ever larger windows from its end. The first is
	// open-ended, to catch a status that is replaced meanwhile.
	jobs, upTo := []events.Status{}, ^uint64(0)
	for window := uint64(256); upTo > 0 && int64(len(jobs)) < limit; window *= 2 {
		end -= min(window, end)
		found, err := s.statuses(r.Context(), callerOf(r).Tenant, end, upTo)
		if err != nil {
			return err
		}
		for _, status := range slices.Backward(found) {
			if state == "" || status.State == state {
				jobs = append(jobs, status)
			}
		}
		upTo = end
	}
	return writeJSON(w, jobs[:min(int64(len(jobs)), limit)])
}

// statuses returns the latest of each job among the messages after one sequence and up to another.
func (s *Service) statuses(ctx context.Context, tenant string, after, upTo uint64) ([]events.Status, error) {
	var found []events.Status
	seen := map[string]int{}
	every := events.Ref{Tenant: tenant, ID: "*"}
	err := s.bus.Each(ctx, bus.Statuses, every.StatusSubject(), after, func(msg *jetstream.RawStreamMsg) bool {
		var status events.Status
		if msg.Sequence > upTo || json.Unmarshal(msg.Data, &status) != nil {
			return msg.Sequence <= upTo
		}
		if i, twice := seen[status.ID]; twice {
			found[i] = status
		} else {
			seen[status.ID], found = len(found), append(found, status)
		}
		return true
	})
	return found, err
}
