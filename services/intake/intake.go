// Package intake serves callers. It authenticates them, admits their jobs, passes their requests to the
// scheduler, and shows them status, logs and evidence. It runs no job code and changes no job itself.
package intake

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Options is what the service needs.
type Options struct {
	Config  *config.Config
	Blobs   blob.Store
	Archive blob.Archive
	// Owner is the one caller, the data directory's owner, as job logs name them.
	Owner string
}

// Service is the HTTP API. It trusts whoever reaches it: see RequireToken.
type Service struct {
	Options
	http.Handler
	bus  *bus.Bus
	logs *joblog.Log
}

// A route's error is the answer. It must return none once it has begun to write another.
type route func(http.ResponseWriter, *http.Request) error

// New returns the service.
func New(b *bus.Bus, o Options) *Service {
	mux := http.NewServeMux()
	s := &Service{Options: o, Handler: mux, bus: b, logs: joblog.New(b)}
	for pattern, serve := range map[string]route{
		"GET /readyz":                            s.ready,
		"GET /v1/key":                            s.key,
		"POST /v1/blobs":                         s.upload,
		"POST /v1/jobs":                          s.submit,
		"GET /v1/jobs":                           s.list,
		"GET /v1/jobs/{id}":                      s.status,
		"GET /v1/jobs/{id}/watch":                s.watch,
		"GET /v1/jobs/{id}/events":               s.history,
		"GET /v1/jobs/{id}/logs/{step}/{stream}": s.log,
		"GET /v1/jobs/{id}/evidence":             s.bundle,
		"GET /v1/jobs/{id}/evidence/{file...}":   s.file,
		"POST /v1/jobs/{id}/retry":               s.retry,
		"POST /v1/jobs/{id}/cancel":              relay(s, func(r *events.Request, body *events.Cancel) { r.Cancel = body }),
		"POST /v1/jobs/{id}/approve":             relay(s, func(r *events.Request, body *events.Review) { r.Approve = body }),
		"POST /v1/jobs/{id}/reject":              relay(s, func(r *events.Request, body *events.Review) { r.Reject = body }),
		"POST /v1/jobs/{id}/rerun":               relay(s, func(r *events.Request, body *events.Rerun) { r.Rerun = body }),
		"POST /v1/jobs/{id}/signal":              relay(s, func(r *events.Request, body *events.Signal) { r.Signal = body }),
		"POST /v1/jobs/{id}/resolve":             relay(s, func(r *events.Request, body *events.Resolution) { r.Resolve = body }),
		"GET /v1/dead-letters":                   s.deadLetters,
		"POST /v1/dead-letters/{letter}/replay":  s.replay,
		"/": func(_ http.ResponseWriter, r *http.Request) error {
			return events.Refuse(events.NotFound, "there is no route %s %s", r.Method, r.URL.Path)
		},
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Content-Type-Options", "nosniff")
			if err := serve(w, r); err != nil {
				writeProblem(w, s.refusal(r.Context(), err))
			}
		})
	}
	return s
}

// RequireToken lets through only callers who present the token, and health checks.
func RequireToken(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		given, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		if r.URL.Path != "/readyz" && (token == "" || subtle.ConstantTimeCompare([]byte(given), []byte(token)) != 1) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeProblem(w, events.Refuse(events.Unauthorized, "the token is missing or wrong: set TRIPLANE_TOKEN to the one in run/token of the server's data directory"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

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
		events.TooLarge: http.StatusRequestEntityTooLarge, events.Unavailable: http.StatusServiceUnavailable,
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
	text, err := json.Marshal(body)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(append(text, '\n')) // fails only if the caller has gone
	return nil
}

// abort cuts the connection after a failure in the middle of an answer, so that the caller cannot take
// what it got for all of it.
func (s *Service) abort(ctx context.Context, err error) {
	if err != nil {
		_ = s.refusal(ctx, err)
		panic(http.ErrAbortHandler)
	}
}

func readBody(w http.ResponseWriter, r *http.Request, limit contract.Size) ([]byte, error) {
	return io.ReadAll(http.MaxBytesReader(w, r.Body, int64(limit)))
}

// job returns the job that a request's path names.
func (s *Service) job(r *http.Request) (job.Job, error) {
	if id := r.PathValue("id"); events.ValidID(id) {
		if head, err := s.logs.Load(r.Context(), events.Ref{Tenant: events.DefaultTenant, ID: id}); err != nil || head.Exists() {
			return head.Job, err
		}
	}
	return job.Job{}, events.Refuse(events.NotFound, "there is no job %q", r.PathValue("id"))
}

func (s *Service) ready(w http.ResponseWriter, r *http.Request) error {
	executors, err := fleet.Live(r.Context(), s.bus)
	if err != nil {
		return err
	}
	if len(executors) == 0 {
		return events.Refuse(events.Unavailable, "no executor is running")
	}
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	for _, service := range []string{"scheduler", "evidence", "cleanup"} {
		if _, err := bus.Call[struct{}](ctx, s.bus, work.AliveSubject(service), struct{}{}); err != nil {
			return events.Refuse(events.Unavailable, "no %s answers", service)
		}
	}
	return writeJSON(w, "ready")
}
