package intake

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/redact"
	"github.com/triplane-run/triplane/internal/scrub"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/summary"
)

func (s *Service) summaryRoutes() []Route {
	return []Route{
		{
			Pattern: "GET /v1/jobs/{id}/summary", Need: Read, Summary: "Get what a reviewer reads of a job: its latest evidence, summed up",
			Answer: JSON[summary.Summary](), serve: s.summary,
		},
		{
			Pattern: "GET /v1/comparison", Need: Read, Summary: "Say whether jobs are comparable, and set what came of them side by side",
			Query:  map[string]Parameter{"job": takes[[]string](fmt.Sprintf("A job's id; give from 2 to %d", summary.MaxRuns))},
			Answer: JSON[summary.Comparison](), serve: s.comparison,
		},
	}
}

func (s *Service) summary(w http.ResponseWriter, r *http.Request) error {
	summed, err := s.summarise(r, r.PathValue("id"))
	if err != nil {
		return err
	}
	return writeJSON(w, summed)
}

func (s *Service) comparison(w http.ResponseWriter, r *http.Request) error {
	ids := r.URL.Query()["job"]
	if err := summary.CheckRunCount(len(ids)); err != nil {
		return err
	}
	runs := make([]*summary.Summary, len(ids))
	for i, id := range ids {
		var err error
		if runs[i], err = s.summarise(r, id); err != nil {
			return err
		}
	}
	comparison, err := summary.Compare(runs...)
	if err != nil {
		return err
	}
	return writeJSON(w, comparison)
}

// summarise reads the log once, so that all of the summary is of the one seal whose digest it gives.
func (s *Service) summarise(r *http.Request, id string) (*summary.Summary, error) {
	j, err := s.locate(r, id)
	if err != nil {
		return nil, err
	}
	source := summary.Source{Job: j.Ref}
	if j.Exists() && j.Receipt == nil {
		if source = s.logOf(j.Job); j.Seal == nil {
			return summary.Of(source)
		}
	}
	b, err := j.open()
	if lost, ok := errors.AsType[*events.Error](err); ok && j.Exists() && (lost.Code == events.NotFound || lost.Code == events.Damaged) {
		// A log may outlive its evidence, and the job is then still listed.
		summed, err := summary.Of(s.logOf(j.Job))
		if err == nil {
			summed.Lost = lost
		}
		return summed, err
	}
	if err != nil {
		return nil, err
	}
	if source.Keys, err = j.in.Keys(); err != nil {
		return nil, err
	}
	source.Read = b.Read
	return summary.Of(source)
}

// logOf redacts a log as the receipt has it, or a job would differ from its own bundle.
func (s *Service) logOf(j job.Job) summary.Source {
	return summary.Source{Job: j.Ref, Log: scrub.Log(j, redact.New(nil, s.Config.Patterns())).Log, Cost: j.Status().Cost}
}
