package prepare

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

const maxUpload = 16 * contract.GiB

// UploadLimit is the most that a tenant may send at once.
func (p *Preparer) UploadLimit(tenant string) contract.Size {
	return cmp.Or(p.Config.Tenants[tenant].Limits.UploadSize, maxUpload)
}

// UploadStore chooses where bytes land before their job is known. A caller need say nothing of the job so long as
// all of the tenant's share one store.
func (p *Preparer) UploadStore(tenant, contractName, class string) (string, error) {
	stores := p.blobStores(tenant)
	if !p.Config.Governed() || len(stores) == 1 && class == "" {
		return stores[0], nil
	}
	if contractName != "" {
		registered, err := p.registered(tenant, contractName)
		if err != nil {
			return "", err
		}
		if registered.Job == nil {
			return "", contract.Problems{{Field: "contract", Message: fmt.Sprintf("no contract named %q is registered", contractName), Fix: "name one that `triplane contracts` lists"}}
		}
		class = contract.Job{Contract: registered.Job.Contract, Input: map[string]string{contract.DataClassInput: class}}.DataClass()
	}
	return p.Config.BlobStore(tenant, class)
}

// blobStores names those that a tenant's jobs may use.
func (p *Preparer) blobStores(tenant string) []string {
	if !p.Config.Governed() {
		return []string{config.DefaultStore}
	}
	names := map[string]bool{}
	for _, c := range p.Config.Policy.Of(tenant) {
		names[cmp.Or(c.Stores.Blobs, config.DefaultStore)] = true
	}
	return slices.Sorted(maps.Keys(names))
}

// shareUploads makes a job's uploads its own, so that they last as long as it does. It takes them only from the
// job's own store: bytes that lie elsewhere have been where the job's data class may not be.
func (p *Preparer) shareUploads(ref events.Ref, submission *events.Submission) error {
	store := cmp.Or(submission.Stores.Blobs, config.DefaultStore)
	uploads, own := p.Stores.Uploads(ref.Tenant, store), p.Stores.Job(ref, submission.Stores)
	named := submission.Job.Uploads()
	var problems contract.Problems
	for _, field := range slices.Sorted(maps.Keys(named)) {
		if err := own.Share(uploads, named[field]); errors.Is(err, fs.ErrNotExist) {
			problem := p.absent(ref.Tenant, named[field], store, submission.Job.Input[contract.DataClassInput])
			problem.Field = field
			problems.Add(problem)
		} else if err != nil {
			return err
		}
	}
	return problems.Err()
}

// absent says why an upload is not in a store. It looks only among the tenant's own.
func (p *Preparer) absent(tenant, digest, store, class string) contract.Problem {
	for _, other := range slices.DeleteFunc(p.blobStores(tenant), func(name string) bool { return name == store }) {
		if _, err := p.Stores.Uploads(tenant, other).Stat(digest); err == nil {
			return contract.Problem{
				Message: fmt.Sprintf("%s was uploaded to the store %s, and the policy keeps this job's files in the store %s", digest, other, store),
				Fix:     "upload it again, to /v1/blobs?data_class=" + cmp.Or(class, ceiling.NoClass),
			}
		}
	}
	return contract.Problem{Message: digest + " was not uploaded, or has expired", Fix: "send the job from its file again, as with `retry ID JOB.yaml`"}
}
