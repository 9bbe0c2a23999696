package intake

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
)

func (s *Service) statusRoutes() []Route {
	return []Route{
		{Pattern: "GET /v1/jobs/{id}", Need: Read, Summary: "Get a job's status", Answer: theStatus, serve: s.status},
		{Pattern: "GET /v1/jobs/{id}/watch", Need: Read, Summary: "Follow a job's status until it is final", Answer: Lines[events.Status](), serve: s.watch},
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
