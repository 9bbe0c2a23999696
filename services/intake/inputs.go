package intake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/admit"
)

const maxUpload = 16 * contract.GiB

func (s *Service) uploadRoutes() []Route {
	return []Route{
		{Pattern: "POST /v1/blobs", Need: Submit, Summary: "Upload a file for a job to name by its digest", Body: octets, Answer: JSON[events.Blob](), serve: s.upload},
	}
}

func (s *Service) upload(w http.ResponseWriter, r *http.Request) error {
	tenant := callerOf(r).Tenant
	limit := cmp.Or(s.Config.Tenants[tenant].Limits.UploadSize, maxUpload)
	stored, err := s.Stores.Uploads(tenant, "").Put(http.MaxBytesReader(w, r.Body, int64(limit)))
	if err != nil {
		return err
	}
	return writeJSON(w, stored)
}

// admit holds a resolved job to the operator's rules and, if it is new, gives it its inputs.
func (s *Service) admit(ctx context.Context, known job.Job, resolved contract.Job) (*events.Submission, error) {
	executors, err := fleet.Live(ctx, s.bus)
	if err != nil {
		return nil, err
	}
	submission, err := admit.Job(known.Tenant, resolved, s.Config, executors)
	if err != nil || known.Exists() {
		return submission, err
	}
	return submission, shareInputs(resolved, s.Stores.Uploads(known.Tenant, submission.Stores.Blobs), s.Stores.Job(known.Ref, submission.Stores))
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
