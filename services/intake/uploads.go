package intake

import (
	"io"
	"net/http"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func (s *Service) uploadRoutes() []Route {
	return []Route{
		{
			Pattern: "POST /v1/blobs", Need: Submit, Summary: "Upload a file for a job to name by its digest",
			Query: map[string]Parameter{
				"data_class":  takes[string]("The job's data class, by which the policy chooses the store."),
				"contract":    takes[string]("The job's registered contract, which may settle its data class."),
				"unless_held": takes[string]("A digest. If the store has that upload, it is the answer, and the body is not stored."),
				"at_least":    takes[int]("The least that the body holds, in bytes. If that is too much, none of it is read."),
			},
			Body: octets, Answer: JSON[events.Blob](), serve: s.upload,
		},
	}
}

func (s *Service) upload(w http.ResponseWriter, r *http.Request) error {
	tenant, query := callerOf(r).Tenant, r.URL.Query()
	store, err := s.prepare.UploadStore(tenant, query.Get("contract"), query.Get("data_class"))
	if err != nil {
		return err
	}
	uploads := s.Stores.Uploads(tenant, store)
	if held, err := uploads.Stat(query.Get("unless_held")); err == nil {
		return writeJSON(w, held)
	}
	body, err := s.uploaded(w, r, tenant)
	if err != nil {
		return err
	}
	stored, err := uploads.Put(body)
	if err != nil {
		return err
	}
	return writeJSON(w, stored)
}

// uploaded bounds a body by the tenant's upload_size, and refuses one that is known to be larger before any is stored.
func (s *Service) uploaded(w http.ResponseWriter, r *http.Request, tenant string) (io.Reader, error) {
	least, err := number(r, "at_least", 0)
	if err != nil {
		return nil, err
	}
	limit := s.prepare.UploadLimit(tenant)
	if size := contract.Size(max(least, r.ContentLength)); size > limit {
		return nil, events.Refuse(events.TooLarge, "the request is larger than %s, the tenant's upload_size: it has %s or more", limit, size)
	}
	return http.MaxBytesReader(w, r.Body, int64(limit)), nil
}
