package prepare

import (
	"cmp"
	"context"
	"time"

	"github.com/triplane-run/triplane/internal/kept"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// defaultSandboxes is a bound since each list of them, and each round of cleanup, reads them all.
const defaultSandboxes = 10_000

// checkRoom refuses a persistent job whose tenant keeps all that it may. That comes before the job runs, so no work is
// lost to it, and jobs that were accepted already may carry a tenant past its limits.
func (p *Preparer) checkRoom(ctx context.Context, tenant, key string) error {
	if key == "" {
		return nil
	}
	table, limits := kept.Sandboxes(p.Bus, tenant), p.Config.Tenants[tenant].Limits
	if err := checkCount(ctx, table, key, cmp.Or(limits.Sandboxes, defaultSandboxes)); err != nil || limits.SnapshotSize == 0 {
		return err
	}
	return checkSize(ctx, table, limits.SnapshotSize)
}

// checkCount passes over the records of sandboxes that have expired, which stay only to tell the next job so.
func checkCount(ctx context.Context, table kept.Table[kept.Sandbox], key string, most int) error {
	inUse := func(s kept.Sandbox) bool { return s.Holder != "" || len(s.Live(time.Now())) > 0 }
	if own, _, err := table.Get(ctx, key); err != nil || inUse(own) {
		return err
	}
	if records, err := table.Count(ctx); err != nil || records < most {
		return err
	}
	all, err := table.All(ctx)
	count := 0
	for _, s := range all {
		if inUse(s) {
			count++
		}
	}
	if err != nil || count < most {
		return err
	}
	return events.Refuse(events.Conflict, "the tenant %s has as many persistent sandboxes as it may, which is %d: "+
		"remove one with `triplane sandbox rm`, or ask the operator to raise limits.sandboxes", table.Tenant, most)
}

// checkSize counts a file that snapshots share once, as a store does.
func checkSize(ctx context.Context, table kept.Table[kept.Sandbox], most contract.Size) error {
	all, err := table.All(ctx)
	if err != nil {
		return err
	}
	type stored struct{ store, digest string }
	var size contract.Size
	seen := map[stored]bool{}
	for _, sandbox := range all {
		for _, snapshot := range sandbox.Live(time.Now()) {
			for _, f := range snapshot.Files() {
				if file := (stored{snapshot.Store, f.Digest}); !seen[file] {
					seen[file], size = true, size+contract.Size(f.Size)
				}
			}
		}
	}
	if size < most {
		return nil
	}
	return events.Refuse(events.Conflict, "the snapshots of the tenant %s take %s, and may take %s: "+
		"remove some with `triplane snapshot rm` or `triplane sandbox rm`, or ask the operator to raise limits.snapshot_size", table.Tenant, size, most)
}
