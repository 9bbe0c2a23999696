package scheduler

import (
	"context"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/stores"
)

// lendBlobs signs executors' requests to S3, for which they have no credential. It does so only for the two
// buckets of a job, and only for the executor that the job's log says holds it.
func lendBlobs(ctx context.Context, b *bus.Bus, logs *joblog.Log, files *stores.Set) error {
	return bus.ServeShared(b, stores.LendSubject, func(a stores.Application) stores.Loan {
		ref, ok := stores.Owner(a.Request.Key)
		if !ok {
			return stores.Loan{Refusal: "that is no file of a job"}
		}
		j, err := logs.Load(ctx, ref)
		if err != nil {
			return stores.Loan{Problem: err.Error()}
		}
		if j.Assignment == nil || !a.From(j.Assignment.Executor) {
			return stores.Loan{Refusal: "the job is not this executor's"}
		}
		return files.Lend(j.Submission.Stores.Blobs, a)
	})
}
