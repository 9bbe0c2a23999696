package intake

import (
	"cmp"
	"context"
	"net/http"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/sealed"
)

func (s *Service) evidenceRoutes() []Route {
	return []Route{
		{
			Pattern: "GET /v1/key", Need: Read, Summary: "Get the public key that verifies new evidence",
			Query:  map[string]Parameter{"all": takes[bool]("With true, every key that has signed evidence, the current one first.")},
			Answer: Content{Media: "application/x-pem-file"}, serve: s.key,
		},
		{Pattern: "GET /v1/jobs/{id}/evidence", Need: Read, Summary: "Get a job's evidence bundle", Answer: Content{Media: "application/x-tar"}, serve: s.bundle},
		{Pattern: "GET /v1/jobs/{id}/evidence/{file...}", Need: Read, Summary: "Get one file of the bundle", Answer: octets, serve: s.evidenceFile},
	}
}

func (s *Service) key(w http.ResponseWriter, r *http.Request) error {
	all, err := switchedOn(r, "all")
	if err != nil {
		return err
	}
	// A key that was rotated is otherwise published only with the next seal. If nobody listens, nobody signs.
	// One who does may take a while, since it syncs the key to every destination.
	ctx, cancel := context.WithTimeout(r.Context(), verdictPatience)
	defer cancel()
	_, _ = bus.Call[struct{}](ctx, s.bus, stores.KeySubject, struct{}{})

	keys, err := s.Stores.Keys()
	if err != nil {
		return err
	}
	if len(keys) == 0 {
		return events.Refuse(events.NotFound, "there is no key yet: the evidence service makes it when it first starts")
	}
	if !all {
		keys = keys[:1]
	}
	w.Header().Set("Content-Type", "application/x-pem-file")
	_, err = w.Write(keys.PEM())
	return err
}

// located is a job and the destination of its evidence.
type located struct {
	job.Job
	in *stores.Destination
	// unknown says why the job does not exist, if only its evidence is left.
	unknown error
}

func (l located) open() (*sealed.Bundle, error) { return sealed.Open(l.in, l.Job, l.unknown) }

func (s *Service) locate(r *http.Request, id string) (located, error) {
	c := callerOf(r)
	j, unknown := s.find(r.Context(), c, id)
	if unknown == nil {
		return located{Job: j, in: s.Stores.Destination(j.Submission.Stores.Evidence)}, nil
	}
	if !events.ValidID(id) {
		return located{}, unknown
	}
	ref := events.Ref{Tenant: c.Tenant, ID: id}
	d, err := s.Stores.Find(ref)
	if d == nil {
		return located{}, cmp.Or(err, unknown)
	}
	return located{Job: job.Job{Ref: ref}, in: d, unknown: unknown}, nil
}

// bundleOf returns the bundle of the job that a request's path names.
func (s *Service) bundleOf(r *http.Request) (*sealed.Bundle, error) {
	j, err := s.locate(r, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	return j.open()
}

func (s *Service) evidenceFile(w http.ResponseWriter, r *http.Request) error {
	b, err := s.bundleOf(r)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	return b.Send(w, r.PathValue("file"))
}

func (s *Service) bundle(w http.ResponseWriter, r *http.Request) error {
	b, err := s.bundleOf(r)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/x-tar")
	return b.SendTar(w)
}
