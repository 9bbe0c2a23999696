package intake

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// response notes whether an answer has begun.
type response struct {
	http.ResponseWriter
	begun bool
}

func (r *response) Write(p []byte) (int, error) {
	r.begun = true
	return r.ResponseWriter.Write(p)
}

func (r *response) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// refusal chooses what a caller is told. The cause of our own failures goes to the log.
func (s *Service) refusal(ctx context.Context, err error) *events.Error {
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

func writeProblem(w http.ResponseWriter, refusal *events.Error) {
	status := map[events.Code]int{
		events.Invalid: http.StatusBadRequest, events.Unauthorized: http.StatusUnauthorized, events.NotFound: http.StatusNotFound,
		events.Conflict: http.StatusConflict, events.StaleEvidence: http.StatusConflict, events.Withheld: http.StatusForbidden,
		events.Forbidden: http.StatusForbidden, events.AbovePolicy: http.StatusForbidden, events.RateLimited: http.StatusTooManyRequests,
		events.Damaged: http.StatusInternalServerError, events.TooLarge: http.StatusRequestEntityTooLarge, events.Unavailable: http.StatusServiceUnavailable,
	}[refusal.Code]
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(struct { // fails only if the caller has gone
		Title  string `json:"title"`
		Status int    `json:"status"`
		*events.Error
	}{http.StatusText(status), status, refusal})
}

func writeJSON[T any](w http.ResponseWriter, body T) error {
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(body)
}

func readBody(w http.ResponseWriter, r *http.Request, limit contract.Size) ([]byte, error) {
	return io.ReadAll(http.MaxBytesReader(w, r.Body, int64(limit)))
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

// damaged tells a caller of a stored file that reading again would not bring back.
func damaged(name string, err error) error {
	if blob.Lost(err) {
		return events.Refuse(events.Damaged, "the stored file %s is gone, or no longer matches its digest", name)
	}
	return err
}
