package archive

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/bus"
)

// A signpost is a file whose name says that the tenant has archived jobs in another store.
const signpostPrefix = "also-in-"

// signpost tells every other store of one that has a file, so that Rebuild misses it if it is left out. A store
// that is away holds up no other, and is told with a later batch.
func (a *Archive) signpost(tenant, store string) {
	for _, other := range a.stores.BlobNames() {
		if other == store {
			continue
		}
		if _, err := a.stores.History(tenant, other).PutNamed(signpostPrefix+store, []byte("\n")); err != nil {
			a.bus.Log.Warn().Err(err).Str("tenant", tenant).Msgf("could not note in %s where jobs are archived", storeTitle(other))
		}
	}
}

// Survey is what the stores have of a tenant's archive.
type Survey struct {
	// Missing describes each thing that they should have too.
	Missing []string

	tenant string
	files  map[int][]fileKey
	last   int
}

// Survey reads every file of a tenant, and changes nothing.
func (a *Archive) Survey(tenant string) (Survey, error) {
	s := Survey{tenant: tenant, files: map[int][]fileKey{}}
	// filled has each store that should have files, and says whether it does.
	filled := map[string]bool{}
	for _, store := range a.stores.BlobNames() {
		names, err := a.stores.History(tenant, store).Names("")
		if err != nil {
			return Survey{}, err
		}
		for _, name := range names {
			if other, ok := strings.CutPrefix(name, signpostPrefix); ok && !filled[other] {
				filled[other] = false
			}
			n := batchOf(name)
			if n == 0 {
				continue
			}
			filled[store], s.last = true, max(s.last, n)
			switch _, err := a.open(tenant, store, name); {
			case blob.Lost(err):
				s.miss("the damaged file %s", name)
			case err != nil:
				return Survey{}, err
			default:
				s.files[n] = append(s.files[n], fileKey{tenant, store, name})
			}
		}
	}
	for _, store := range slices.Sorted(maps.Keys(filled)) {
		if !filled[store] {
			s.miss("all that was in %s", storeTitle(store))
		}
	}
	if gaps := s.last - len(s.files); gaps > 0 {
		s.miss("%d of the %d batches", gaps, s.last)
	}
	return s, nil
}

func (s *Survey) miss(format string, args ...any) {
	s.Missing = append(s.Missing, fmt.Sprintf(format, args...)+" for the tenant "+s.tenant)
}

// Rebuild makes the catalog and the index from the files that a survey found, and returns the last batch. It
// leaves alone the batches that the catalog has, and no other writer may run meanwhile.
func (a *Archive) Rebuild(ctx context.Context, s Survey) (Batch, error) {
	last, err := a.Settle(ctx, s.tenant)
	for err == nil && last.Number < s.last {
		last, err = a.recatalog(ctx, last.next(), s.files[last.Number+1])
	}
	return last, err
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
