// Package finder says which image a name stands for: one that the tenant imported, or else a registry's.
package finder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/oci"
	"github.com/triplane-run/triplane/internal/oci/imports"
	"github.com/triplane-run/triplane/internal/oci/reference"
	"github.com/triplane-run/triplane/internal/oci/registry"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// patience is how long a caller is kept waiting for a registry.
const patience = 20 * time.Second

// Finder is safe for concurrent use.
type Finder struct {
	bus    *bus.Bus
	config *config.Config
	stores *stores.Set
	// surveyed has, by repository and digest, what can never change. Tags are asked for each time.
	surveyed *lru.Cache[string, oci.Builds]
}

// New returns a Finder.
func New(b *bus.Bus, c *config.Config, files *stores.Set) *Finder {
	surveyed, _ := lru.New[string, oci.Builds](512) // fails only for a size below one
	return &Finder{bus: b, config: c, stores: files, surveyed: surveyed}
}

// Query is a name that the policy has allowed.
type Query struct {
	Tenant string
	// Ceiling is nil where there is no policy.
	Ceiling *ceiling.Ceiling
	Name    reference.Reference
	// Earlier, if it has the same name, is the image to find again.
	Earlier *events.Image
}

// Found is an image, and the builds that its digest stands for.
type Found struct {
	events.Image
	builds oci.Builds
}

// Find looks a name up. An error that is an *oci.Error is the image's or its registry's, and any other ours.
func (f *Finder) Find(ctx context.Context, q Query) (found Found, err error) {
	name := q.Name.String()
	again := q.Earlier != nil && q.Earlier.Reference == name
	if again {
		q.Name.Digest = q.Earlier.Digest
	}
	found, err = f.imported(ctx, q)
	switch {
	case err != nil, found.Imported:
	case again && q.Earlier.Imported:
		err = oci.Errorf(oci.NotFound, "%s, which the job ran in, is no longer imported: to take what the name stands for now, use `retry ID JOB.yaml`", q.Earlier.Digest)
	default:
		found, err = f.remote(ctx, q.Name)
	}
	if err != nil {
		return Found{}, err
	}
	found.Reference, found.Platforms = name, found.builds.Platforms()
	return found, Runnable(found.Platforms)
}

// Runnable refuses an image that no executor could ever start.
func Runnable(platforms []string) error {
	if slices.ContainsFunc(platforms, func(platform string) bool { return strings.HasPrefix(platform, "linux/") }) {
		return nil
	}
	return oci.Errorf(oci.WrongPlatform, "it is built for %s, and sandboxes run Linux", strings.Join(platforms, ", "))
}

func (f *Finder) imported(ctx context.Context, q Query) (Found, error) {
	candidates, err := imports.In(ctx, f.bus, q.Tenant, q.Name)
	if err != nil {
		return Found{}, err
	}
	candidates = slices.DeleteFunc(candidates, func(i events.Import) bool {
		return !imports.Answers(i, q.Name) || q.Ceiling != nil && !q.Ceiling.TakesImports() && !i.ByOperator
	})
	if len(candidates) == 0 {
		return Found{}, nil
	}
	store := f.config.Stores.Record(cmp.Or(q.Ceiling, &ceiling.Ceiling{}).Stores.Blobs, "").Blobs
	at := slices.IndexFunc(candidates, func(i events.Import) bool { return i.Image.Store == store })
	if at < 0 {
		return Found{}, oci.Errorf(oci.Forbidden, "it was imported into another store than %s, where this job's files are kept: "+
			"import it again, with the job's class as --data-class", cmp.Or(store, config.DefaultStore))
	}
	image := candidates[at].Image
	key := q.Tenant + " " + store + " " + image.Digest
	builds, err := f.survey(ctx, key, oci.Stored(f.stores.Image(q.Tenant, image)), image.Digest)
	// Its index may list builds that were not imported.
	builds = slices.DeleteFunc(slices.Clone(builds), func(b oci.Build) bool { return !slices.Contains(image.Platforms, b.Platform) })
	return Found{image, builds}, err
}

func (f *Finder) remote(ctx context.Context, name reference.Reference) (Found, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	repository, err := registry.Open(f.config, name.String())
	if err == nil && name.Digest == "" {
		name.Digest, err = repository.Resolve(ctx, name.Tag)
	}
	if err != nil {
		return Found{}, err
	}
	builds, err := f.survey(ctx, name.Repository()+"@"+name.Digest, repository, name.Digest)
	return Found{events.Image{Digest: name.Digest}, builds}, err
}

func (f *Finder) survey(ctx context.Context, key string, source oci.Source, digest string) (oci.Builds, error) {
	if builds, ok := f.surveyed.Get(key); ok {
		return builds, nil
	}
	builds, err := oci.Survey(ctx, source, digest)
	if err == nil {
		f.surveyed.Add(key, builds)
	}
	return builds, err
}

// Pin returns the image that has a digest, which may be the found one's own or that of one of its builds.
func (f Found) Pin(digest string) (_ events.Image, ok bool) {
	if digest == f.Digest {
		return f.Image, true
	}
	at := slices.IndexFunc(f.builds, func(b oci.Build) bool { return b.Digest == digest })
	if at < 0 {
		return events.Image{}, false
	}
	platform := f.builds[at].Platform
	f.Platforms = []string{platform}
	if !f.Imported {
		f.Digest = digest
		return f.Image, true
	}
	// An import is found by its own digest, from which an executor takes the first build for its platform.
	return f.Image, at == slices.IndexFunc(f.builds, func(b oci.Build) bool { return b.Platform == platform })
}

// Refusal is the answer to an error of Find. It blames the caller only for what would be the same another time.
func Refusal(field, name string, err error) error {
	failure, ok := errors.AsType[*oci.Error](err)
	if !ok {
		return err
	}
	problems := contract.Problems{{Field: field, Message: fmt.Sprintf("the image %s cannot be used: %s", name, failure.Message)}}
	if oci.Lasting(err) {
		return problems
	}
	return &events.Error{Code: events.Unavailable, Message: problems.Error(), Problems: problems}
}
