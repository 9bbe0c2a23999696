package intake

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"slices"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

const maxUpload = 16 * contract.GiB

func (s *Service) uploadRoutes() []Route {
	return []Route{
		{
			Pattern: "POST /v1/blobs", Need: Submit, Summary: "Upload a file for a job to name by its digest",
			Query: map[string]Parameter{
				"data_class":  takes[string]("The job's data class, by which the policy chooses the store."),
				"contract":    takes[string]("The job's registered contract, which may settle its data class."),
				"unless_held": takes[string]("A digest. If the store has that upload, it is the answer, and the body is not stored."),
			},
			Body: octets, Answer: JSON[events.Blob](), serve: s.upload,
		},
		{Pattern: "GET /v1/contracts", Need: Read, Summary: "List the registered contracts", Answer: JSON[[]events.Registered](), serve: s.listContracts},
	}
}

func (s *Service) uploadLimit(tenant string) contract.Size {
	return cmp.Or(s.Config.Tenants[tenant].Limits.UploadSize, maxUpload)
}

func (s *Service) upload(w http.ResponseWriter, r *http.Request) error {
	tenant, query := callerOf(r).Tenant, r.URL.Query()
	store, err := s.uploadStore(tenant, query.Get("contract"), query.Get("data_class"))
	if err != nil {
		return err
	}
	uploads := s.Stores.Uploads(tenant, store)
	if held, err := uploads.Stat(query.Get("unless_held")); err == nil {
		return writeJSON(w, held)
	}
	stored, err := uploads.Put(http.MaxBytesReader(w, r.Body, int64(s.uploadLimit(tenant))))
	if err != nil {
		return err
	}
	return writeJSON(w, stored)
}

// uploadStore chooses where bytes land before their job is known. A caller need say nothing of the job so long as
// all of the tenant's share one store.
func (s *Service) uploadStore(tenant, contractName, class string) (string, error) {
	stores := s.blobStores(tenant)
	if !s.Config.Governed() || len(stores) == 1 && class == "" {
		return stores[0], nil
	}
	if contractName != "" {
		registered, err := s.registered(tenant, contractName)
		if err != nil {
			return "", err
		}
		if registered.Job == nil {
			return "", contract.Problems{{Field: "contract", Message: fmt.Sprintf("no contract named %q is registered", contractName), Fix: "name one that `triplane contracts` lists"}}
		}
		class = contract.Job{Contract: registered.Job.Contract, Input: map[string]string{contract.DataClassInput: class}}.DataClass()
	}
	return s.Config.BlobStore(tenant, class)
}

// blobStores names those that a tenant's jobs may use.
func (s *Service) blobStores(tenant string) []string {
	if !s.Config.Governed() {
		return []string{config.DefaultStore}
	}
	names := map[string]bool{}
	for _, c := range s.Config.Policy.Of(tenant) {
		names[cmp.Or(c.Stores.Blobs, config.DefaultStore)] = true
	}
	return slices.Sorted(maps.Keys(names))
}

// shareUploads makes a job's uploads its own, so that they last as long as it does. It takes them only from the
// job's own store: bytes that lie elsewhere have been where the job's data class may not be.
func (s *Service) shareUploads(ref events.Ref, submission *events.Submission) error {
	store := cmp.Or(submission.Stores.Blobs, config.DefaultStore)
	uploads, own := s.Stores.Uploads(ref.Tenant, store), s.Stores.Job(ref, submission.Stores)
	named := submission.Job.Uploads()
	var problems contract.Problems
	for _, field := range slices.Sorted(maps.Keys(named)) {
		if err := own.Share(uploads, named[field]); errors.Is(err, fs.ErrNotExist) {
			problem := s.absent(ref.Tenant, named[field], store, submission.Job.Input[contract.DataClassInput])
			problem.Field = field
			problems.Add(problem)
		} else if err != nil {
			return err
		}
	}
	return problems.Err()
}

// absent says why an upload is not in a store. It looks only among the tenant's own.
func (s *Service) absent(tenant, digest, store, class string) contract.Problem {
	for _, other := range slices.DeleteFunc(s.blobStores(tenant), func(name string) bool { return name == store }) {
		if _, err := s.Stores.Uploads(tenant, other).Stat(digest); err == nil {
			return contract.Problem{
				Message: fmt.Sprintf("%s was uploaded to the store %s, and the policy keeps this job's files in the store %s", digest, other, store),
				Fix:     "upload it again, to /v1/blobs?data_class=" + cmp.Or(class, ceiling.NoClass),
			}
		}
	}
	return contract.Problem{Message: digest + " was not uploaded, or has expired", Fix: "send the job from its file again, as with `retry ID JOB.yaml`"}
}
