// Package imports keeps the names of imported images. Their files lie in the blob stores.
package imports

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/oci/reference"
	"github.com/triplane-run/triplane/pkg/events"
)

// A subject goes on with the tenant, the repository, and the tag together with the store. So a name can be
// imported once into each store, and a job's image is found without reading the tenant's others.
const prefix = "triplane.setting.image."

func token(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:16])
}

func subject(i events.Import) (string, error) {
	name, err := reference.Parse(i.Image.Reference)
	return prefix + i.Tenant + "." + token(name.Repository()) + "." + token(name.Tag+" "+i.Image.Store), err
}

// Put gives an image its name, which any other in the same store loses.
func Put(ctx context.Context, b *bus.Bus, i events.Import) error {
	on, err := subject(i)
	if err == nil {
		_, err = bus.Publish(ctx, b, on, i)
	}
	return err
}

// Remove takes a name away, if it is there.
func Remove(ctx context.Context, b *bus.Bus, i events.Import) error {
	on, err := subject(i)
	if err != nil {
		return err
	}
	msg, err := b.Last(ctx, bus.Settings, on)
	if msg == nil {
		return err
	}
	return b.Erase(ctx, bus.Settings, msg.Sequence)
}

// Of lists one tenant's.
func Of(ctx context.Context, b *bus.Bus, tenant string) ([]events.Import, error) {
	return list(ctx, b, prefix+tenant+".>")
}

// In lists those of a tenant that have the same repository as a name.
func In(ctx context.Context, b *bus.Bus, tenant string, name reference.Reference) ([]events.Import, error) {
	return list(ctx, b, prefix+tenant+"."+token(name.Repository())+".*")
}

func list(ctx context.Context, b *bus.Bus, filter string) ([]events.Import, error) {
	// One may be replaced while the others are read.
	found := map[string]events.Import{}
	var unread error
	err := b.Each(ctx, bus.Settings, filter, 0, func(msg *jetstream.RawStreamMsg) bool {
		found[msg.Subject], unread = events.Decode[events.Import](msg.Data)
		return unread == nil
	})
	all := make([]events.Import, 0, len(found))
	for _, i := range found {
		all = append(all, i)
	}
	slices.SortFunc(all, func(a, b events.Import) int {
		return cmp.Or(cmp.Compare(a.Image.Reference, b.Image.Reference), cmp.Compare(a.Image.Store, b.Image.Store))
	})
	return all, errors.Join(err, unread)
}

// Answers reports whether an import is the one that a name asks for: by its digest if it has one, or else by its tag.
func Answers(i events.Import, name reference.Reference) bool {
	own, err := reference.Parse(i.Image.Reference)
	return err == nil && own.Repository() == name.Repository() && (name.Digest == i.Image.Digest || name.Digest == "" && name.Tag == own.Tag)
}
