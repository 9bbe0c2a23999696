package intake

import (
	"net/http"
	"strconv"

	"github.com/triplane-run/triplane/pkg/events"
)

func (s *Service) deadLetterRoutes() []Route {
	return []Route{
		{Pattern: "GET /v1/dead-letters", Need: Operator, Summary: "List the messages that could not be handled", Answer: JSON[[]events.DeadLetter](), serve: s.deadLetters},
		{Pattern: "POST /v1/dead-letters/{letter}/replay", Need: Operator, Summary: "Deliver a dead letter again", serve: s.replay},
	}
}

func (s *Service) deadLetters(w http.ResponseWriter, r *http.Request) error {
	letters, err := s.bus.DeadLetters(r.Context())
	if err != nil {
		return err
	}
	return writeJSON(w, letters)
}

func (s *Service) replay(w http.ResponseWriter, r *http.Request) error {
	id, err := strconv.ParseUint(r.PathValue("letter"), 10, 64)
	if err != nil {
		return events.Refuse(events.NotFound, "there is no dead letter %q", r.PathValue("letter"))
	}
	if err := s.bus.Replay(r.Context(), id); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
