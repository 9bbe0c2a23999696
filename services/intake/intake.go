// Package intake serves callers. It authenticates them, admits their jobs, passes their requests to the
// scheduler, and shows them status, logs and evidence. It runs no job code and changes no job itself.
package intake

import (
	"context"
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/events"
)

// Options is what the service needs.
type Options struct {
	Config *config.Config
	Stores *stores.Set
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

// A handler's error is the answer. If it has begun another, the connection is cut instead, so that the
// caller cannot take what it got for all of it.
type handler func(http.ResponseWriter, *http.Request) error

// New returns the service.
func New(b *bus.Bus, o Options) *Service {
	mux := http.NewServeMux()
	s := &Service{Options: o, Handler: mux, bus: b, logs: joblog.New(b, o.Stores)}
	missing := Route{Pattern: "/", serve: func(_ http.ResponseWriter, r *http.Request) error {
		return events.Refuse(events.NotFound, "there is no route %s %s", r.Method, r.URL.Path)
	}}
	for _, route := range append(s.routes(), missing) {
		mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Content-Type-Options", "nosniff")
			answer := &response{ResponseWriter: w}
			if err := route.serve(answer, withCaller(r, Caller{Name: o.Owner, Tenant: events.DefaultTenant, Local: true})); err != nil {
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
	return s.find(r.Context(), callerOf(r), r.PathValue("id"))
}

// find looks only among the jobs of the caller's tenant.
func (s *Service) find(ctx context.Context, c Caller, id string) (job.Job, error) {
	if events.ValidID(id) {
		if head, err := s.logs.Load(ctx, events.Ref{Tenant: c.Tenant, ID: id}); err != nil || head.Exists() {
			return head.Job, err
		}
	}
	return job.Job{}, events.Refuse(events.NotFound, "there is no job %q", id)
}
