package archive

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/triplane-run/triplane/internal/bus"
)

// Rebuild makes the catalog and the index of a tenant from the files in the named stores, and returns the
// last batch. It leaves alone the batches that the catalog has, and no other writer may run meanwhile.
func (a *Archive) Rebuild(ctx context.Context, tenant string, stores []string) (Batch, error) {
	files := map[int][]fileKey{}
	for _, store := range stores {
		names, err := a.stores.History(tenant, store).Names("")
		if err != nil {
			return Batch{}, err
		}
		for _, name := range names {
			number, _, _ := strings.Cut(name, "-")
			if n, err := strconv.Atoi(number); err == nil {
				files[n] = append(files[n], fileKey{tenant, store, name})
			}
		}
	}
	last, err := a.Settle(ctx, tenant)
	if err != nil {
		return Batch{}, err
	}
	for _, n := range slices.Sorted(maps.Keys(files)) {
		if n <= last.Number {
			continue
		}
		if n != last.Number+1 {
			return Batch{}, fmt.Errorf("no store has batch %d of %s: is one missing from the config?", last.Number+1, tenant)
		}
		if last, err = a.recatalog(ctx, last.next(), files[n]); err != nil {
			return Batch{}, err
		}
	}
	return last, nil
}

// recatalog takes every file for a part. One that a dead writer left repeats some jobs, which readers allow for.
func (a *Archive) recatalog(ctx context.Context, b Batch, files []fileKey) (Batch, error) {
	for _, f := range files {
		c, err := a.open(f.tenant, f.store, f.name)
		if err != nil {
			return Batch{}, err
		}
		b.add(f.store, f.name, c)
	}
	if _, err := bus.Publish(ctx, a.bus, batchSubject(b.Tenant, b.Number), b, bus.After(0)); err != nil {
		return Batch{}, err
	}
	return a.Settle(ctx, b.Tenant)
}
