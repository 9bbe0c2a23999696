package scheduler

import (
	"context"
	"net/http"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/events"
)

// lendBlobs signs executors' requests to S3, for which they have no credential. It does so only for the two
// buckets of a job and to read its imported image, and only for the executor that the job's log says holds it.
func lendBlobs(ctx context.Context, b *bus.Bus, logs *joblog.Log, files *stores.Set) error {
	return bus.ServeShared(b, stores.LendSubject, func(a stores.Application) stores.Loan {
		ref, own := stores.Owner(a.Request.Key)
		if !own {
			ref = a.Job
		}
		if !events.ValidTenant(ref.Tenant) || !events.ValidID(ref.ID) {
			return stores.Loan{Refusal: "that is no file of a job"}
		}
		j, err := logs.Load(ctx, ref)
		if err != nil {
			return stores.Loan{Problem: err.Error()}
		}
		if j.Assignment == nil || !a.From(j.Assignment.Executor) {
			return stores.Loan{Refusal: "the job is not this executor's"}
		}
		switch image := j.Submission.Image; {
		case own:
			return files.Lend(j.Submission.Stores.Blobs, a)
		case a.Request.Method == http.MethodGet && stores.OfImage(a.Request.Key, ref.Tenant, image):
			return files.Lend(image.Store, a)
		default:
			return stores.Loan{Refusal: "that is no read of the job's image"}
		}
	})
}
