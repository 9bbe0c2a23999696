package scheduler

import (
	"context"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/setupcache"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

// serveSetups reads and fills the setup cache for executors, which reach only their own jobs' files. Any trouble
// is a miss, since the job can run its setup itself.
func serveSetups(ctx context.Context, b *bus.Bus, logs *joblog.Log, files *stores.Set) error {
	return bus.ServeShared(b, work.SetupCacheSubject, func(q work.SetupQuestion) (answer work.SetupAnswer) {
		if !events.ValidTenant(q.Job.Tenant) || !events.ValidID(q.Job.ID) {
			return answer
		}
		j, err := logs.Load(ctx, q.Job)
		if err == nil {
			answer, err = setupcache.Answer(files, j.Job, q.Files, time.Now())
		}
		if err != nil {
			b.Log.Warn().Err(err).Str("job", q.Job.ID).Msg("the setup cache failed")
		}
		return answer
	})
}
