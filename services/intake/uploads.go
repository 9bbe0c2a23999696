package intake

import (
	"net/http"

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
	stored, err := uploads.Put(http.MaxBytesReader(w, r.Body, int64(s.prepare.UploadLimit(tenant))))
	if err != nil {
		return err
	}
	return writeJSON(w, stored)
}
