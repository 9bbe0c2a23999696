package intake

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/events"
)

func (s *Service) statusRoutes() []Route {
	return []Route{
		{
			Pattern: "GET /v1/jobs", Need: Read,
			Summary: "List jobs, the latest to change first",
			Query: map[string]Parameter{
				"limit":       takes[int]("At most so many; 50 by default, and no page has more than 10,000"),
				"cursor":      takes[string]("Where to go on; take it from the Link header"),
				"state":       takes[events.State]("Only jobs in this state"),
				"waiting_for": takes[events.WaitKind]("Only jobs that wait for this: approval, resolution, signal, sleep or command"),
				"name":        takes[string]("Only jobs of this name"),
				"submitter":   takes[string]("Only jobs that this caller submitted"),
				"label":       takes[[]string]("Only jobs with this label, as key=value; repeat it to ask for several"),
				"search":      takes[string]("Only jobs in whose id, name, submitter or labels each of these words occurs, in any case"),
				"since":       takes[time.Time]("Only jobs that last changed at or after this RFC 3339 time"),
				"until":       takes[time.Time]("Only jobs that last changed before this RFC 3339 time"),
			},
			AnswerHeaders: map[string]string{
				"Link":                  "The next page, as rel=next, if there may be one. A short page need not be the last.",
				events.IncompleteHeader: "true if archived jobs that may belong on this page are lost",
			},
			Answer: JSON[[]events.Status](), serve: s.list,
		},
		{Pattern: "GET /v1/jobs/{id}", Need: Read, Summary: "Get a job's status", Answer: theStatus, serve: s.status},
		{Pattern: "GET /v1/jobs/{id}/watch", Need: Read, Summary: "Follow a job's status until it is final", Answer: Lines[events.Status](), serve: s.watch},
		{
			Pattern: "GET /v1/jobs/{id}/events", Need: Read,
			Summary: "Get a job's log, or follow it as JSON lines or server-sent events",
			Query:   map[string]Parameter{"after": takes[int]("Only entries after this revision"), "follow": takes[bool]("true for JSON lines, until the job is final")},
			Empty:   "Server-sent events were asked for after the job's last",
			Headers: map[string]string{"Last-Event-ID": "The revision after which to go on; it outranks after"},
			Answer:  JSON[[]events.Entry](), OtherAnswers: []Content{Lines[events.Entry](), {Media: eventStream}}, serve: s.history,
		},
		{
			Pattern: "GET /v1/jobs/{id}/logs/{step}/{stream}", Need: Read, Summary: "Read a command's stdout or stderr",
			Query: map[string]Parameter{
				"follow": takes[bool]("true to keep reading until the command ends"),
				"try":    takes[int]("Which try; the latest by default"),
				"offset": takes[int]("The byte to start from"),
				"last":   takes[int]("Skip all but so many bytes of what there is so far"),
			},
			AnswerHeaders: map[string]string{
				events.TryHeader:    "The try that is sent, to name with offset after a cut",
				events.OffsetHeader: "The byte at which the answer starts",
			},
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

// watch streams the status, one line now and one after each change, until the job is final.
func (s *Service) watch(w http.ResponseWriter, r *http.Request) error {
	ref := events.Ref{Tenant: callerOf(r).Tenant, ID: r.PathValue("id")}
	if !events.ValidID(ref.ID) {
		return noSuchJob(ref.ID)
	}
	// It listens before it reads, so that no change falls between the two.
	published, stop, err := s.hear(ref.StatusSubject())
	if err != nil {
		return err
	}
	defer stop()
	j, err := s.job(r)
	if err != nil {
		return err
	}
	status, err := json.Marshal(j.Status())
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	for sent := 0; ; {
		var seen struct {
			Revision int
			State    events.State
		}
		if json.Unmarshal(status, &seen) != nil { // there is none after a silence
			if status, err = s.statusOf(r.Context(), j.Ref); err != nil {
				return err
			}
			continue
		}
		if seen.Revision > sent {
			sent = seen.Revision
			if _, err := fmt.Fprintf(flushing{w}, "%s\n", status); err != nil || seen.State.Final() {
				return err
			}
		}
		select {
		case status = <-published:
		case <-time.After(recheck):
			status = nil
		case <-r.Context().Done():
			return r.Context().Err()
		}
	}
}

// statusOf works a job's status out from its log.
func (s *Service) statusOf(ctx context.Context, ref events.Ref) ([]byte, error) {
	j, err := s.stillKept(ctx, ref)
	if err != nil {
		return nil, err
	}
	return json.Marshal(j.Status())
}

func (s *Service) stillKept(ctx context.Context, ref events.Ref) (job.Job, error) {
	head, err := s.logs.Load(ctx, ref)
	if err == nil && !head.Exists() {
		err = events.Refuse(events.NotFound, "the job %s is no longer kept", ref.ID)
	}
	return head.Job, err
}

// again is when a follower wants to see a job again.
type again int

const (
	enough again = iota
	afterChange
	atOnce
)

// recheck is how often a follower looks for itself, since the news of a status is missed while NATS is away.
const recheck = 2 * time.Second

// hear gives each status that is published. One that has not been taken makes way for the next.
func (s *Service) hear(subject string) (_ <-chan []byte, stop func(), _ error) {
	changed := make(chan []byte, 1)
	subscription, err := s.bus.Conn.Subscribe(subject, func(msg *nats.Msg) {
		select {
		case <-changed:
		default:
		}
		changed <- msg.Data
	})
	return changed, func() { _ = subscription.Unsubscribe() }, err
}

// follow shows a job to see, again and again. A status is only the sign to read the log again.
func (s *Service) follow(ctx context.Context, ref events.Ref, see func(job.Job) (again, error)) error {
	changed, stop, err := s.hear(ref.StatusSubject())
	if err != nil {
		return err
	}
	defer stop()
	for {
		j, err := s.stillKept(ctx, ref)
		if err != nil {
			return err
		}
		next, err := see(j)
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
