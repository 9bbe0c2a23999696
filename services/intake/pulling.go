package intake

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

func (s *Service) pullingRoutes() []Route {
	return []Route{{
		Pattern: "GET /v1/jobs/{id}/pull", Need: Read, Answer: Lines[events.Pull](), serve: s.pulling,
		Summary: "Follow the pull of a job's image until its command has a sandbox; empty if the image is cached",
	}}
}

// pulling asks the executor itself, so that progress costs no stored message.
func (s *Service) pulling(w http.ResponseWriter, r *http.Request) error {
	j, err := s.job(r)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	a := j.Assignment
	if a == nil || a.Task.Kind != events.TaskRun || j.Submission.Image == nil {
		return nil
	}
	tail := work.Tail{Job: j.Ref, Name: a.Task.Name, Try: a.Task.Try, Stream: work.PullStream}
	for sent := (events.Pull{}); ; tail.Wait = true {
		call, cancel := context.WithTimeout(r.Context(), 2*work.TailWait)
		chunk, unreached := bus.Call[work.Chunk](call, s.bus, work.TailSubject(a.Executor), tail)
		cancel()
		if chunk.Over || unreached != nil && !s.stillAt(r.Context(), tail) {
			return nil // the job's status says what became of it
		}
		if chunk.Pull != nil && *chunk.Pull != sent {
			sent = *chunk.Pull
			if err := json.NewEncoder(flushing{w}).Encode(sent); err != nil {
				return err
			}
		}
	}
}

// stillAt waits a moment, and tells an executor that was slow from one that has lost its command.
func (s *Service) stillAt(ctx context.Context, tail work.Tail) bool {
	if !bus.Pause(ctx, work.PullWait) {
		return false
	}
	j, err := s.load(ctx, tail.Job)
	return err == nil && underWay(j, tail)
}
