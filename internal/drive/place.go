package drive

import (
	"fmt"
	"maps"
	"slices"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/drive/prefix"
)

// Place returns the operator's place in S3 through which a tenant's data class may read a URL, or write to it. Its
// error does not say what is there for other tenants.
func Place(c *config.Config, tenant, class, url string, writes bool) (config.S3, error) {
	bucket, key, err := prefix.Parse(url)
	if err != nil {
		return config.S3{}, err
	}
	most, err := c.Ceiling(tenant, class)
	if err != nil {
		return config.S3{}, err
	}
	allowed := ceiling.Stores{Drives: ceiling.Names{ceiling.Any}, Inputs: ceiling.Names{ceiling.Any}}
	if most != nil {
		allowed = most.Stores
	}
	find := func(places map[string]config.S3, allowed ceiling.Names) (config.S3, bool) {
		for _, name := range slices.Sorted(maps.Keys(places)) {
			if allowed.Has(name) && places[name].Holds(bucket, key) {
				return places[name], true
			}
		}
		return config.S3{}, false
	}
	if place, found := find(c.Stores.Drives, allowed.Drives); found {
		return place, nil
	}
	switch place, found := find(c.Stores.Inputs, allowed.Inputs); {
	case !found:
		return config.S3{}, fmt.Errorf("%s is in no place under stores.drives or stores.inputs that the operator allows", url)
	case writes:
		return config.S3{}, fmt.Errorf("%s may only be read, since the operator allows it under stores.inputs and not under stores.drives", url)
	default:
		return place, nil
	}
}
