package images

import (
	"maps"
	"slices"

	"github.com/triplane-run/triplane/pkg/events"
)

// List returns the images that a tenant has used, the latest first. The empty tenant stands for all of them.
func (c *Cache) List(tenant string) ([]events.CachedImage, error) {
	return c.collect(tenant, func(*entry, events.CachedImage) bool { return true })
}

// Prune takes from a tenant's list the chosen images that it is not using, and returns them. A tree goes once it
// is on nobody's list, so no tenant can make another pull again.
func (c *Cache) Prune(tenant string, chosen func(events.CachedImage) bool) ([]events.CachedImage, error) {
	return c.collect(tenant, func(e *entry, image events.CachedImage) bool {
		if image.InUse || !chosen(image) {
			return false
		}
		maps.DeleteFunc(e.Tenants, func(name string, _ usage) bool { return covers(tenant, name) })
		if len(e.Tenants) == 0 && len(e.holders) == 0 {
			c.drop(e)
		} else {
			_ = e.save() // at worst, it is on the list again after a restart
		}
		return true
	})
}

func (c *Cache) collect(tenant string, take func(*entry, events.CachedImage) bool) ([]events.CachedImage, error) {
	c.mu.Lock()
	defer c.unlock()
	if err := c.load(); err != nil {
		return nil, err
	}
	var images []events.CachedImage
	for _, e := range c.entries {
		if image := e.describe(tenant); len(image.References) > 0 && take(e, image) {
			images = append(images, image)
		}
	}
	slices.SortFunc(images, func(a, b events.CachedImage) int { return b.LastUsed.Compare(a.LastUsed) })
	return images, nil
}

func covers(tenant, name string) bool { return tenant == "" || tenant == name }

// describe tells a tenant nothing of what others did.
func (e *entry) describe(tenant string) events.CachedImage {
	image := events.CachedImage{Digest: e.Digest, Platform: e.Recipe.Platform, Size: e.Size}
	for name, u := range e.Tenants {
		if !covers(tenant, name) {
			continue
		}
		if image.References = append(image.References, u.References...); u.Last.After(image.LastUsed) {
			image.LastUsed = u.Last.UTC()
		}
	}
	slices.Sort(image.References)
	image.References = slices.Compact(image.References)
	image.InUse = slices.ContainsFunc(e.holders, func(t *Tree) bool { return covers(tenant, t.image.Tenant) })
	return image
}
