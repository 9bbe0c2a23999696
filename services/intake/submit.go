package intake

import (
	"bytes"
	"context"
	"net/http"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/telemetry"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/auth"
	"github.com/triplane-run/triplane/services/intake/prepare"
)

func (s *Service) submitRoutes() []Route {
	return []Route{
		{Pattern: "POST /v1/jobs", Need: Submit, Summary: "Submit a job", Body: JSON[contract.Job](), Answer: theStatus, serve: s.submit},
		{Pattern: "POST /v1/jobs/{id}/retry", Need: Submit, Summary: "Try a job that ended again", Body: JSON[contract.Job](), Answer: theStatus, serve: s.retry},
	}
}

func (s *Service) submit(w http.ResponseWriter, r *http.Request) error {
	ctx := traced(r)
	request, ref, resolved, err := s.receive(ctx, w, r)
	if err != nil {
		return err
	}
	return answer(w, resolved.Warnings...)(s.start(ctx, ref, request, resolved.Job, prepare.Retrial{}))
}

// traced is a request's context, within its caller's trace.
func traced(r *http.Request) context.Context {
	return telemetry.WithTraceparent(r.Context(), r.Header.Get("Traceparent"))
}

// receive reads the job file in a body. It returns the caller's request, and what identify does.
func (s *Service) receive(ctx context.Context, w http.ResponseWriter, r *http.Request) (request events.Request, ref events.Ref, resolved prepare.File, err error) {
	if request, err = newRequest(r); err != nil {
		return request, ref, resolved, err
	}
	c := callerOf(r)
	file, err := readBody(w, r, s.requestLimit(c, contract.MaxFileSize))
	if err == nil {
		ref, resolved, err = s.identify(ctx, c, request, file)
	}
	return c.Sign(request), ref, resolved, err
}

// identify takes a job file, however it came, and says which job it stands for.
func (s *Service) identify(ctx context.Context, c auth.Caller, request events.Request, file []byte) (events.Ref, prepare.File, error) {
	if err := s.permit(c, Submit); err != nil {
		return events.Ref{}, prepare.File{}, err
	}
	resolved, err := s.prepare.Resolve(ctx, c.Tenant, file)
	if err != nil || resolved.Job.Key() == "" {
		return unkeyed(c, request), resolved, err
	}
	ref, _, err := s.generation(ctx, c.Tenant, resolved.Job.Key(), "")
	return ref, resolved, err
}

func keyed(tenant, key string, generation int) events.Ref {
	return events.Ref{Tenant: tenant, ID: events.KeyedID(tenant, key, generation)}
}

// unkeyed names a job without a key after its request, so that a caller who heard no answer can send it again.
// Each caller has request ids of their own. The operator's name varies with the machine, and is left out.
func unkeyed(c auth.Caller, request events.Request) events.Ref {
	if c.Operator {
		return keyed(c.Tenant, "request\x00"+request.ID, 0)
	}
	return keyed(c.Tenant, "request\x00"+c.Name+"\x00"+request.ID, 0)
}

// generation follows a key's retries as far as the job with that id, or to the latest.
func (s *Service) generation(ctx context.Context, tenant, key, id string) (events.Ref, int, error) {
	for n := 0; ; n++ {
		if keyed(tenant, key, n).ID == id {
			return keyed(tenant, key, n), n, nil
		}
		next, err := s.logs.Load(ctx, keyed(tenant, key, n+1))
		if err != nil {
			return events.Ref{}, 0, err
		}
		if next.Exists() || next.Expired {
			continue
		}
		last, err := s.logs.Load(ctx, keyed(tenant, key, n))
		if last.Expired {
			n++ // the key is free again, but the id still names the old job's evidence
		}
		return keyed(tenant, key, n), n, err
	}
}

// retry submits a job that ended with nothing promoted again, or another job in its place.
func (s *Service) retry(w http.ResponseWriter, r *http.Request) error {
	request, err := newRequest(r)
	if err != nil {
		return err
	}
	old, err := s.job(r)
	if err != nil {
		return err
	}
	if err := retryable(old); err != nil {
		return err
	}
	file, err := readBody(w, r, s.requestLimit(callerOf(r), contract.MaxFileSize))
	if err != nil {
		return err
	}
	again, of := prepare.File{Job: ceiling.Original(old.Submitted())}, prepare.Retrial{Job: old, Image: old.Submission.Image}
	if len(bytes.TrimSpace(file)) > 0 {
		if again, err = s.replacement(r.Context(), file, old); err != nil {
			return err
		}
		of.Image = nil
	}
	ref := unkeyed(callerOf(r), request)
	if key := again.Job.Key(); key != "" {
		_, n, err := s.generation(r.Context(), old.Tenant, key, old.ID)
		if err != nil {
			return err
		}
		ref = keyed(old.Tenant, key, n+1)
	}
	return answer(w, again.Warnings...)(s.start(r.Context(), ref, callerOf(r).Sign(request), again.Job, of))
}

func retryable(j job.Job) error {
	if j.Phase != events.PhaseDone {
		return events.Refuse(events.Conflict, "the job has not ended")
	}
	for _, a := range j.Actions() {
		undone := a.Undoes() || j.ActionOf(events.UndoPrefix+a.Step).Outcome == events.Done
		if (a.Outcome == events.Done || a.Outcome == events.Unknown) && !undone {
			return events.Refuse(events.Conflict, "the outcome of the job's action %s is %s, so a retry could make that write twice", a.Name, a.Outcome)
		}
	}
	return nil
}

// replacement returns the job in a file, under the old one's key.
func (s *Service) replacement(ctx context.Context, file []byte, old job.Job) (prepare.File, error) {
	again, err := s.prepare.Resolve(ctx, old.Tenant, file)
	if err != nil {
		return again, err
	}
	if again.Job.Key() == "" {
		again.Job.IdempotencyKey = old.Spec().IdempotencyKey
	}
	if again.Job.Key() != old.Spec().Key() {
		return again, events.Refuse(events.Invalid, "this job has another idempotency key than %s, so submit it as a new one", old.ID)
	}
	return again, nil
}

// start admits a resolved job, and returns the scheduler's verdict.
func (s *Service) start(ctx context.Context, ref events.Ref, request events.Request, resolved contract.Job, retryOf prepare.Retrial) (_ events.Status, err error) {
	end := telemetry.Span("intake", "admit", ref)
	known, err := s.logs.Load(ctx, ref)
	if known.Expired {
		return events.Status{}, events.Refuse(events.Conflict, "that request made the job %s, which has ended and expired: submit it as a new one", ref.ID)
	}
	if err == nil {
		request.Submit, err = s.prepare.Submission(ctx, known.Job, resolved, retryOf)
	}
	if err != nil {
		return events.Status{}, err
	}
	request.Submit.Traceparent = telemetry.Traceparent(ctx)
	if retryOf.Exists() {
		request.Submit.RetryOf, request.Submit.EarlierSubmitters = retryOf.ID, submitters(retryOf.Job)
	}
	defer func() { end(err) }() // a refused job has no trace
	return s.ask(ctx, ref, request)
}
