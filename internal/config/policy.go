package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
)

// Policy is the ceiling on every contract.
type Policy = ceiling.Policy

// Governed reports whether every job needs a ceiling. None does on a laptop, where the caller is the operator.
func (c *Config) Governed() bool { return len(c.Tenants) > 0 || c.Policy.Given() }

// Ceiling returns the one on a tenant's jobs of a data class, or nil if the config is not Governed.
func (c *Config) Ceiling(tenant, class string) (*ceiling.Ceiling, error) {
	if !c.Governed() {
		return nil, nil
	}
	return c.Policy.Select(tenant, class)
}

// BlobStore names the store of the uploads and working files of a tenant's jobs of a data class.
func (c *Config) BlobStore(tenant, class string) (string, error) {
	most, err := c.Ceiling(tenant, class)
	if most == nil {
		return DefaultStore, err
	}
	return cmp.Or(most.Stores.Blobs, DefaultStore), nil
}

func (c *checker) policy() {
	for _, p := range c.Policy.Check() {
		c.problems.Add(p)
	}
	for name, written := range c.Policy.Ceilings {
		c.ceilingNames(name, written)
	}
	for _, whole := range c.Policy.All() {
		if regions := ceiling.Bounded(whole.Stores.Regions); regions != nil && len(whole.Tenants) > 0 {
			c.residency(whole, regions)
		}
	}
}

// ceilingNames finds entries that stand for nothing, which are most often misspelt.
func (c *checker) ceilingNames(name string, written ceiling.Ceiling) {
	known := func(rule, kind string, entries, names []string) {
		for i, entry := range entries {
			if !slices.Contains(names, entry) && (!ceiling.IsGlob(entry) || rule == "tenants" && entry != ceiling.Any) {
				c.report(strictyaml.Index(ceiling.Field(name, rule), i), fmt.Sprintf("no %s is named %s", kind, strictyaml.Quote(entry)), strictyaml.Suggest(entry, names))
			}
		}
	}
	known("tenants", "tenant", written.Tenants, c.TenantNames())
	known("repositories", "repository", written.Repositories, namesOf(c.Repositories))
	known("credentials", "credential", written.Credentials, namesOf(c.Credentials))
	known("actions", "action", written.Actions, namesOf(c.Actions))
	known("stores.evidence", "destination", written.Stores.Evidence, c.Destinations())
	known("stores.inputs", "bucket under stores.inputs", written.Stores.Inputs, namesOf(c.Stores.Inputs))
	known("stores.drives", "bucket under stores.drives", written.Stores.Drives, namesOf(c.Stores.Drives))
	if blobs, names := written.Stores.Blobs, namesOf(c.Stores.Blobs, DefaultStore); blobs != "" && !slices.Contains(names, blobs) {
		c.report(ceiling.Field(name, "stores.blobs"), "no blob store is named "+strictyaml.Quote(blobs), strictyaml.Suggest(blobs, names))
	}
}

// residency sees to it that no job under a ceiling can put a file outside its stores' regions.
func (c *checker) residency(whole ceiling.Ceiling, regions []string) {
	within := func(rule, what string, store Store) {
		if !slices.Contains(regions, store.Region) {
			message := fmt.Sprintf("%s lies in %s, outside stores.regions", what, cmp.Or(store.Region, "no named region"))
			c.report(ceiling.Field(whole.Name, rule), message, "name another here, or give it its region under stores")
		}
	}
	blobs := cmp.Or(whole.Stores.Blobs, DefaultStore)
	within("stores.blobs", "the blob store "+blobs, c.Stores.Blobs[blobs])
	for _, name := range c.Destinations() {
		if !whole.Stores.Destinations().Has(name) {
			continue
		}
		copies := c.Stores.Evidence[name].Copies
		if len(copies) == 0 {
			copies = []Store{{}} // the data directory
		}
		for _, store := range copies {
			within("stores.evidence", "a copy of the destination "+name, store)
		}
	}
}

// Destinations names, in order, all to which evidence can go.
func (c *Config) Destinations() []string {
	return namesOf(c.Stores.Evidence, contract.BuiltInDestination)
}

func namesOf[T any](section map[string]T, builtIn ...string) []string {
	names := slices.AppendSeq(builtIn, maps.Keys(section))
	slices.Sort(names)
	return slices.Compact(names)
}
