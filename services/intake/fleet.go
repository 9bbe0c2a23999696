package intake

import (
	"context"
	"net/http"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

func (s *Service) fleetRoutes() []Route {
	theExecutor := JSON[events.Executor]()
	return []Route{
		{Pattern: "GET /v1/executors", Need: Read, Summary: "List the executors", Answer: JSON[[]events.Executor](), serve: s.executors},
		{
			Pattern: "POST /v1/executors/{name}/drain", Need: Operator, Summary: "Keep new jobs from an executor",
			Body: JSON[events.Drain](), Answer: theExecutor, serve: s.drain,
		},
		{Pattern: "POST /v1/executors/{name}/resume", Need: Operator, Summary: "Let a drained executor take jobs again", Answer: theExecutor, serve: s.resume},
	}
}

func (s *Service) executors(w http.ResponseWriter, r *http.Request) error {
	roll, err := fleet.Call(r.Context(), s.bus)
	if err != nil {
		return err
	}
	return writeJSON(w, roll.List(s.Config))
}

func (s *Service) drain(w http.ResponseWriter, r *http.Request) error {
	how, err := readJSON[events.Drain](w, r, maxRequest)
	if err != nil {
		return err
	}
	return s.changeExecutor(w, r, func(ctx context.Context, roll fleet.Roll, e events.Executor) error {
		roll.Drained[e.Name] = e
		if err := fleet.Drain(ctx, s.bus, e); err != nil || !how.HandBack || e.Process == "" {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		if _, err := bus.Call[struct{}](ctx, s.bus, work.HandBackSubject(e.Process), struct{}{}); err != nil {
			return events.Refuse(events.Unavailable, "%s is drained, but did not answer when told to hand its jobs back", e.Name)
		}
		return nil
	})
}

func (s *Service) resume(w http.ResponseWriter, r *http.Request) error {
	return s.changeExecutor(w, r, func(ctx context.Context, roll fleet.Roll, e events.Executor) error {
		delete(roll.Drained, e.Name)
		return fleet.Resume(ctx, s.bus, e.Name)
	})
}

// changeExecutor answers with the executor that the path names, as the change leaves it in the roll.
func (s *Service) changeExecutor(w http.ResponseWriter, r *http.Request, change func(context.Context, fleet.Roll, events.Executor) error) error {
	roll, err := fleet.Call(r.Context(), s.bus)
	if err != nil {
		return err
	}
	name := r.PathValue("name")
	before, found := executorNamed(roll.List(s.Config), name)
	if !found {
		return events.Refuse(events.NotFound, "there is no executor %q: `triplane executors` lists them", name)
	}
	if err := change(r.Context(), roll, before); err != nil {
		return err
	}
	s.bus.Log.Info().Str("by", callerOf(r).Name).Msg(r.Method + " " + r.URL.Path)
	if after, listed := executorNamed(roll.List(s.Config), name); listed {
		return writeJSON(w, after)
	}
	return writeJSON(w, before)
}

// executorNamed also takes the name of a process, which is what a job's history shows.
func executorNamed(all []events.Executor, name string) (events.Executor, bool) {
	for _, e := range all {
		if e.Name == name || e.Process == name {
			return e, true
		}
	}
	return events.Executor{}, false
}
