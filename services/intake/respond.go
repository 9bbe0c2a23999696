package intake

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// refusal chooses what a caller is told. The cause of our own failures goes to the log.
func (s *Service) refusal(ctx context.Context, err error) *events.Error {
	if refusal, ok := errors.AsType[*events.Error](context.Cause(ctx)); ok {
		return refusal // the caller's token ended meanwhile
	}
	if refusal, ok := errors.AsType[*events.Error](err); ok {
		return refusal
	}
	if problems, ok := errors.AsType[contract.Problems](err); ok {
		return &events.Error{Code: events.Invalid, Message: problems.Error(), Problems: problems}
	}
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return events.Refuse(events.TooLarge, "the request is larger than %s", contract.Size(large.Limit))
	}
	if ctx.Err() == nil {
		s.bus.Log.Error().Err(err).Msg("request failed")
	}
	return events.Refuse(events.Unavailable, "the server could not do that just now, and its log says why")
}

// Statuses gives the HTTP status of each kind of refusal.
var Statuses = map[events.Code]int{
	events.Invalid:          http.StatusBadRequest,
	events.Unauthorized:     http.StatusUnauthorized,
	events.Forbidden:        http.StatusForbidden,
	events.AbovePolicy:      http.StatusForbidden,
	events.Withheld:         http.StatusForbidden,
	events.NotFound:         http.StatusNotFound,
	events.MethodNotAllowed: http.StatusMethodNotAllowed,
	events.Conflict:         http.StatusConflict,
	events.StaleEvidence:    http.StatusConflict,
	events.TooLarge:         http.StatusRequestEntityTooLarge,
	events.RateLimited:      http.StatusTooManyRequests,
	events.Damaged:          http.StatusInternalServerError,
	events.Unavailable:      http.StatusServiceUnavailable,
}

func writeProblem(w http.ResponseWriter, refusal *events.Error) {
	status := cmp.Or(Statuses[refusal.Code], http.StatusInternalServerError)
	w.Header().Del("Content-Length")
	w.Header().Set("Content-Type", "application/problem+json")
	if refusal.Code == events.Unauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if refusal.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(refusal.RetryAfter))
	}
	w.WriteHeader(status)
	problem := events.Problem{Title: http.StatusText(status), Status: status, Detail: refusal.Message, Error: *refusal}
	_ = json.NewEncoder(w).Encode(problem) // fails only if the caller has gone
}

func writeJSON[T any](w http.ResponseWriter, body T) error {
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(body)
}

// flushing sends each write on its way at once.
type flushing struct{ w http.ResponseWriter }

func (f flushing) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(f.w).Flush()
}

// answer takes the two results of a call that gives a status, and adds the warnings about the request.
func answer(w http.ResponseWriter, warnings ...contract.Problem) func(events.Status, error) error {
	return func(status events.Status, err error) error {
		if err != nil {
			return err
		}
		status.Warnings = append(status.Warnings, contract.Problems(warnings).Lines()...)
		return writeJSON(w, status)
	}
}
