package intake

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/admit"
)

const maxUpload = 16 * contract.GiB

func (s *Service) upload(w http.ResponseWriter, r *http.Request) error {
	stored, err := s.store(r.Context(), http.MaxBytesReader(w, r.Body, int64(maxUpload)))
	if err != nil {
		return err
	}
	return writeJSON(w, stored)
}

// store is a pack.Upload.
func (s *Service) store(_ context.Context, r io.Reader) (events.Blob, error) {
	return s.Blobs.Uploads(events.DefaultTenant).Put(r)
}

func (s *Service) submit(w http.ResponseWriter, r *http.Request) error {
	request, err := s.newRequest(r)
	if err != nil {
		return err
	}
	file, err := readBody(w, r, contract.MaxFileSize)
	if err != nil {
		return err
	}
	resolved, err := s.resolve(r.Context(), file)
	if err != nil {
		return err
	}
	ref := unkeyed(request)
	if key := resolved.Key(); key != "" {
		if ref, _, err = s.generation(r.Context(), key, ""); err != nil {
			return err
		}
	}
	return s.start(w, r, ref, request, resolved, "")
}

func keyed(key string, generation int) events.Ref {
	return events.Ref{Tenant: events.DefaultTenant, ID: events.KeyedID(events.DefaultTenant, key, generation)}
}

// unkeyed names a job without a key after its request, so that a caller who heard no answer can send it again.
func unkeyed(request events.Request) events.Ref { return keyed("request\x00"+request.ID, 0) }

// generation follows a key's retries as far as the job with that id, or to the latest.
func (s *Service) generation(ctx context.Context, key, id string) (events.Ref, int, error) {
	for n := 0; ; n++ {
		if keyed(key, n).ID == id {
			return keyed(key, n), n, nil
		}
		if next, err := s.logs.Load(ctx, keyed(key, n+1)); err != nil || !next.Exists() {
			return keyed(key, n), n, err
		}
	}
}

// retry submits a job that ended with nothing promoted again, or another job in its place.
func (s *Service) retry(w http.ResponseWriter, r *http.Request) error {
	request, err := s.newRequest(r)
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
	again, err := s.replacement(w, r, old)
	if err != nil {
		return err
	}
	ref := unkeyed(request)
	if key := again.Key(); key != "" {
		_, n, err := s.generation(r.Context(), key, old.ID)
		if err != nil {
			return err
		}
		ref = keyed(key, n+1)
	}
	return s.start(w, r, ref, request, again, old.ID)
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

// replacement returns the job in the request's body, under the old one's key, or else the old one.
func (s *Service) replacement(w http.ResponseWriter, r *http.Request, old job.Job) (contract.Job, error) {
	file, err := readBody(w, r, contract.MaxFileSize)
	if err != nil || len(bytes.TrimSpace(file)) == 0 {
		return *old.Spec(), err
	}
	again, err := s.resolve(r.Context(), file)
	if err != nil {
		return again, err
	}
	if again.Key() == "" {
		again.IdempotencyKey = old.Spec().IdempotencyKey
	}
	if again.Key() != old.Spec().Key() {
		return again, events.Refuse(events.Invalid, "this job has another idempotency key than %s, so submit it as a new one", old.ID)
	}
	return again, nil
}

// start admits a resolved job, gives it its inputs, and answers with the scheduler's verdict.
func (s *Service) start(w http.ResponseWriter, r *http.Request, ref events.Ref, request events.Request, resolved contract.Job, retryOf string) error {
	executors, err := fleet.Live(r.Context(), s.bus)
	if err != nil {
		return err
	}
	if request.Submit, err = admit.Job(resolved, s.Config, executors); err != nil {
		return err
	}
	request.Submit.RetryOf = retryOf
	known, err := s.logs.Load(r.Context(), ref)
	switch {
	case err != nil:
	case !known.Exists():
		err = shareInputs(resolved, s.Blobs.Uploads(ref.Tenant), s.Blobs.Job(ref))
	case known.Submission.Fingerprint != request.Submit.Fingerprint:
		// The scheduler settles races. Here there is none, and the caller can be told more.
		err = events.Refuse(events.Conflict, "the idempotency key or request id belongs to the job %s, which differs from this one in: %s",
			ref.ID, strings.Join(differences(*known.Spec(), request.Submit.Job), ", "))
	}
	if err != nil {
		return err
	}
	return s.ask(w, r, ref, request)
}

// differences names the top-level fields in which two jobs differ.
func differences(a, b contract.Job) []string {
	var fields [2]map[string]json.RawMessage
	for i, j := range []contract.Job{a, b} {
		text, _ := json.Marshal(j) // admission has marshalled both
		_ = json.Unmarshal(text, &fields[i])
	}
	both := maps.Clone(fields[0])
	maps.Copy(both, fields[1])
	return slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(name string) bool { return bytes.Equal(fields[0][name], fields[1][name]) })
}

// shareInputs makes a job's uploads its own, so that they last as long as it does.
func shareInputs(j contract.Job, uploads, own blob.Bucket) error {
	var problems contract.Problems
	for field, digest := range j.Uploads() {
		if err := own.Share(uploads, digest); errors.Is(err, fs.ErrNotExist) {
			problems.Add(contract.Problem{Field: field, Message: fmt.Sprintf("%s was not uploaded, or has expired", digest), Fix: "send the job from its file again, as with `retry ID JOB.yaml`"})
		} else if err != nil {
			return err
		}
	}
	return problems.Err()
}
