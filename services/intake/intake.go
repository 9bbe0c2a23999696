// Package intake serves callers. It authenticates them, admits their jobs, passes their requests to the
// scheduler, and shows them status, logs and evidence. It runs no job code and changes no job itself.
//
// This package has the routes, a file for each topic, and what a caller may do. Who they are is auth's to say, what
// a job file becomes is prepare's, and evidence is read by sealed.
package intake

import (
	"context"
	"net/http"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/internal/telemetry"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/auth"
	"github.com/triplane-run/triplane/services/intake/board"
	"github.com/triplane-run/triplane/services/intake/dashboard"
	"github.com/triplane-run/triplane/services/intake/finder"
	"github.com/triplane-run/triplane/services/intake/prepare"
	"github.com/triplane-run/triplane/services/intake/rates"
	"github.com/triplane-run/triplane/services/intake/tokens"
)

// Options is what the service needs.
type Options struct {
	Config *config.Config
	Stores *stores.Set
	// Owner is the data directory's owner, as job logs name the operator of a deployment without tenants.
	Owner string
	// OperatorTokens make whoever presents one the operator.
	OperatorTokens []string
	// SharesSecrets says that the executor is in this process, so what it would lack can be known beforehand.
	SharesSecrets bool
}

// Service is the HTTP API.
type Service struct {
	Options
	bus     *bus.Bus
	logs    *joblog.Log
	mux     *http.ServeMux
	tokens  tokens.Store
	gate    *auth.Gate
	prepare *prepare.Preparer
	rates   *rates.Limiter
	finder  *finder.Finder
	// boards has one for each tenant.
	boards map[string]*board.Board
	barred *lru.Cache[barring, struct{}]
}

// A handler's error is the answer. If it has begun another, the connection is cut instead, so that the
// caller cannot take what it got for all of it.
type handler func(http.ResponseWriter, *http.Request) error

// New returns the service.
func New(b *bus.Bus, o Options) *Service {
	s := &Service{
		Options: o, bus: b, logs: joblog.New(b, o.Stores), mux: http.NewServeMux(),
		tokens: tokens.Store{Bus: b}, gate: auth.New(b, o.Config, o.Owner, o.OperatorTokens), rates: rates.New(b, allowances(o.Config)),
		finder: finder.New(b, o.Config, o.Stores), boards: map[string]*board.Board{},
	}
	s.prepare = &prepare.Preparer{Bus: b, Config: o.Config, Stores: o.Stores, Logs: s.logs, Finder: s.finder}
	s.barred, _ = lru.New[barring, struct{}](50_000) // fails only for a size below one
	for _, tenant := range o.Config.TenantNames() {
		s.boards[tenant] = board.New(b, s.logs.Archive(), tenant)
	}
	for _, route := range append(s.routes(), Route{Pattern: "/", Need: Read, serve: s.noRoute}) {
		s.mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) { s.serve(route, w, r) })
	}
	s.mux.HandleFunc("GET "+dashboard.Path, s.servePages)
	s.mux.HandleFunc("GET /{$}", s.servePages)
	return s
}

// ServeHTTP takes each caller for who their token says.
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// AsOperator takes every caller for the operator. It is for a socket that nobody else can reach.
func (s *Service) AsOperator() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.ServeHTTP(w, auth.Vouch(r))
	})
}

// serve is the only way to a route's handler.
func (s *Service) serve(route Route, w http.ResponseWriter, r *http.Request) {
	confine(w.Header())
	ctx, end := context.WithCancelCause(r.Context())
	defer end(nil)
	answer, r := newExchange(w, r.WithContext(ctx))

	var c auth.Caller
	var err error
	if route.Need != Anyone {
		telemetry.Handled("http")
		c, err = s.letIn(r, route, end)
	}
	if err == nil {
		err = checkQuery(r)
	}
	if err == nil {
		err = route.serve(answer, withCaller(r, c))
	}
	if err != nil {
		refusal := s.refusal(ctx, err)
		if answer.begun {
			panic(http.ErrAbortHandler)
		}
		telemetry.Refused(c.Tenant, refusal.Code)
		writeProblem(w, refusal.Abridged())
	}
}

// letIn returns the caller of a request that may go on. It ends the request if their token ends first.
func (s *Service) letIn(r *http.Request, route Route, end context.CancelCauseFunc) (auth.Caller, error) {
	c, err := s.gate.Authenticate(r, end)
	if err == nil {
		err = s.permit(c, route.Need)
	}
	if err != nil {
		return c, err
	}
	if route.Light {
		return c, s.spend(c, Read)
	}
	return c, s.spend(c, route.Need)
}

type callerKey struct{}

func withCaller(r *http.Request, c auth.Caller) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), callerKey{}, c))
}

func callerOf(r *http.Request) auth.Caller {
	c, _ := r.Context().Value(callerKey{}).(auth.Caller)
	return c
}

// noRoute answers what no route does.
func (s *Service) noRoute(w http.ResponseWriter, r *http.Request) error {
	methods := []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}
	methods = slices.DeleteFunc(methods, func(method string) bool {
		_, pattern := s.mux.Handler(&http.Request{Method: method, URL: r.URL})
		return pattern == "/"
	})
	if len(methods) == 0 {
		return events.Refuse(events.NotFound, "there is no route %s %s", r.Method, r.URL.Path)
	}
	allowed := strings.Join(methods, ", ")
	w.Header().Set("Allow", allowed)
	return events.Refuse(events.MethodNotAllowed, "%s takes %s, and not %s", r.URL.Path, allowed, r.Method)
}

// job returns the job that a request's path names.
func (s *Service) job(r *http.Request) (job.Job, error) {
	return s.find(r.Context(), callerOf(r), r.PathValue("id"))
}

// find looks only among the jobs of the caller's tenant.
func (s *Service) find(ctx context.Context, c auth.Caller, id string) (job.Job, error) {
	if err := s.permit(c, Read); err != nil {
		return job.Job{}, err
	}
	return s.load(ctx, events.Ref{Tenant: c.Tenant, ID: id})
}

func (s *Service) load(ctx context.Context, ref events.Ref) (job.Job, error) {
	if events.ValidID(ref.ID) {
		switch head, err := s.logs.Load(ctx, ref); {
		case err != nil || head.Exists():
			return head.Job, err
		case head.Expired:
			return job.Job{}, events.Refuse(events.NotFound, "the job %s has expired: only its evidence is kept", ref.ID)
		}
	}
	return job.Job{}, noSuchJob(ref.ID)
}

func noSuchJob(id string) error {
	return events.Refuse(events.NotFound, "there is no job %s", strictyaml.Quote(id))
}
