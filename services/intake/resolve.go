package intake

import (
	"context"
	"io"

	"github.com/triplane-run/triplane/internal/pack"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// resolve reads a job file, and merges it with the registered contract that it names.
func (s *Service) resolve(ctx context.Context, tenant string, file []byte) (contract.Job, error) {
	doc, err := contract.Parse("", file)
	if err != nil {
		return contract.Job{}, err
	}
	registered, err := s.Config.Contract(doc.Job.ContractName)
	if err != nil {
		return contract.Job{}, contract.Problems{{Field: "contract", Message: "the operator's contract cannot be used: " + err.Error()}}
	}
	resolved, err := contract.Resolve(doc.Job, registered)
	if err != nil || registered == nil || registered.Source == nil {
		return resolved, err
	}
	// This path is the operator's own, so it is packed here as a client would pack a caller's.
	source, _, err := pack.Source(ctx, resolved.SourceAtBase(), s.Config.Contracts, func(_ context.Context, r io.Reader) (events.Blob, error) {
		return s.Stores.Uploads(tenant, "").Put(r)
	})
	if err != nil {
		return contract.Job{}, contract.Problems{{Field: "contract", Message: "its source cannot be read: " + err.Error()}}
	}
	resolved.Source = &source
	return resolved, nil
}
