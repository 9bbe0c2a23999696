package intake

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

func (s *Service) healthRoutes() []Route {
	return []Route{
		{Pattern: "GET /healthz", Need: Anyone, Summary: "Answer 200 while this process lives", Answer: JSON[string](), serve: alive},
		{Pattern: "GET /readyz", Need: Anyone, Summary: "Answer 200 when jobs can run", Answer: JSON[string](), serve: s.ready},
	}
}

func alive(w http.ResponseWriter, _ *http.Request) error { return writeJSON(w, "alive") }

func (s *Service) ready(w http.ResponseWriter, r *http.Request) error {
	roll, err := fleet.Call(r.Context(), s.bus)
	if err != nil {
		return err
	}
	executors := roll.List(s.Config)
	switch {
	case !slices.ContainsFunc(executors, func(e events.Executor) bool { return e.State != events.ExecutorOffline }):
		return events.Refuse(events.Unavailable, "no executor is running")
	case !slices.ContainsFunc(executors, func(e events.Executor) bool { return e.State == events.ExecutorReady }):
		return events.Refuse(events.Unavailable, "no executor takes jobs: `triplane executors` says why")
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
