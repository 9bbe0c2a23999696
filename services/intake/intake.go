// Package intake serves callers. It authenticates them, admits their jobs, passes their requests to the
// scheduler, and shows them status, logs and evidence. It runs no job code and changes no job itself.
package intake

import (
	"context"
	"crypto/subtle"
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
	"github.com/triplane-run/triplane/pkg/events"
)

// Options is what the service needs.
type Options struct {
	Config  *config.Config
	Blobs   blob.Store
	Archive blob.Archive
	// Owner is the one caller, the data directory's owner, as job logs name them.
	Owner string
	// SharesSecrets says that the executor is in this process, so what it would lack can be known beforehand.
	SharesSecrets bool
}

// Service is the HTTP API. It trusts whoever reaches it: see RequireToken.
type Service struct {
	Options
	http.Handler
	bus  *bus.Bus
	logs *joblog.Log
}

// A route's error is the answer. If it has begun another, the connection is cut instead, so that the
// caller cannot take what it got for all of it.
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
			answer := &response{ResponseWriter: w}
			if err := serve(answer, r); err != nil {
				refusal := s.refusal(r.Context(), err)
				if answer.begun {
					panic(http.ErrAbortHandler)
				}
				writeProblem(w, refusal)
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
