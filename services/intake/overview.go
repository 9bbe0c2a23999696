package intake

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/auth"
	"github.com/triplane-run/triplane/services/intake/board"
)

// overviewRoutes are those about all of a tenant's jobs at once.
func (s *Service) overviewRoutes() []Route {
	return []Route{
		{
			Pattern: "GET /v1/changes", Need: Read, Summary: "Get the latest status of each job that changes",
			Query: map[string]Parameter{
				"after":  takes[int]("The sequence after which to go on; by default, the latest"),
				"follow": takes[bool]("true to keep reading"),
			},
			Answer: Lines[events.StatusChange](), serve: s.changes,
		},
		{
			Pattern: "GET /v1/reviews", Need: Review, Light: true, Summary: "List the jobs that the caller may approve or resolve now, the longest to wait first",
			Query:  map[string]Parameter{"limit": takes[int]("At most so many; 50 by default, and never more than 1,000")},
			Answer: JSON[[]events.Status](), serve: s.reviews,
		},
		{
			Pattern: "GET /v1/overview", Need: Read, Summary: "Count the live jobs, and give the throughput and latency of those that ended",
			Query:  map[string]Parameter{"window": takes[string]("How far back, from 1m to 24h; 1h by default")},
			Answer: JSON[events.Overview](), serve: s.overview,
		},
	}
}

// changes reads the status stream by sequence, so a slow caller holds up nothing and skips to each job's latest.
func (s *Service) changes(w http.ResponseWriter, r *http.Request) error {
	const (
		// gather lets a status be stored, which comes after its news, and those that follow it be sent together.
		gather = 100 * time.Millisecond
		// keepAlive is for proxies that cut a quiet answer.
		keepAlive = 20 * time.Second
	)
	follow, err := switchedOn(r, "follow")
	if err != nil {
		return err
	}
	ctx, subjects := r.Context(), events.StatusSubjects(callerOf(r).Tenant)
	changed, stop, err := s.hear(subjects)
	if err != nil {
		return err
	}
	defer stop()
	at, err := s.startOfChanges(r, subjects)
	if err != nil {
		return err
	}

	w.Header().Set("Content-Type", "application/x-ndjson")
	var sent time.Time
	var gone error
	send := func(status *events.Status) bool {
		sent, gone = time.Now(), json.NewEncoder(flushing{w}).Encode(events.StatusChange{Sequence: at, Status: status})
		return gone == nil
	}
	for time.Since(sent) < keepAlive || send(nil) {
		err := s.bus.Each(ctx, bus.Statuses, subjects, at, func(msg *jetstream.RawStreamMsg) bool {
			var status events.Status
			at = msg.Sequence
			return json.Unmarshal(msg.Data, &status) != nil || send(&status)
		})
		if err = cmp.Or(gone, err); err != nil || !follow {
			return err
		}
		select {
		case <-changed:
		case <-time.After(recheck):
		case <-ctx.Done():
		}
		if !bus.Pause(ctx, gather) {
			return ctx.Err()
		}
	}
	return gone
}

// startOfChanges takes a sequence from the future for the present, as it may be after a restore.
func (s *Service) startOfChanges(r *http.Request, subjects string) (uint64, error) {
	latest := uint64(0)
	last, err := s.bus.Last(r.Context(), bus.Statuses, subjects)
	if err != nil {
		return 0, err
	}
	if last != nil {
		latest = last.Sequence
	}
	after, err := number(r, "after", int64(latest))
	return min(uint64(after), latest), err
}

func (s *Service) overview(w http.ResponseWriter, r *http.Request) error {
	text := cmp.Or(r.URL.Query().Get("window"), "1h")
	window, err := time.ParseDuration(text)
	if err != nil || window < time.Minute || window > board.Memory {
		return events.Refuse(events.Invalid, "window must be a duration from 1m to 24h, not %q", text)
	}
	o, err := s.boards[callerOf(r).Tenant].Overview(r.Context(), window)
	if err != nil {
		return err
	}
	return writeJSON(w, o)
}

func (s *Service) reviews(w http.ResponseWriter, r *http.Request) error {
	const most = 1000
	limit, err := number(r, "limit", 50)
	if err != nil {
		return err
	}
	c := callerOf(r)
	waiting, err := s.boards[c.Tenant].ForPeople(r.Context())
	if err != nil {
		return err
	}
	theirs := []events.Status{}
	for _, status := range waiting {
		if len(theirs) == int(min(limit, most)) {
			break
		}
		if theirs, err = s.appendIfTheirs(r.Context(), theirs, c, status); err != nil {
			return err
		}
	}
	return writeJSON(w, theirs)
}

// barring is a wait, by the sequence of its status, that a caller may not end.
type barring struct {
	status        uint64
	caller, token string
}

// appendIfTheirs remembers each refusal, so that a caller's own thousands of jobs are read once and not each time.
func (s *Service) appendIfTheirs(ctx context.Context, theirs []events.Status, c auth.Caller, status uint64) ([]events.Status, error) {
	key := barring{status, c.Name, c.Token}
	if s.barred.Contains(key) {
		return theirs, nil
	}
	msg, err := s.bus.At(ctx, bus.Statuses, status)
	if msg == nil {
		return theirs, err // the job has moved on
	}
	ref, _ := bus.JobOf(msg.Subject)
	head, err := s.logs.Load(ctx, events.Ref{Tenant: c.Tenant, ID: ref.ID})
	if err != nil || !head.Exists() || head.Wait == nil || !head.Wait.For.Person() {
		return theirs, err
	}
	if s.checkIndependence(c, head.Job, events.Request{Approve: &events.Review{}}) == nil {
		return append(theirs, head.Status()), nil
	}
	s.barred.Add(key, struct{}{})
	return theirs, nil
}
