// Package kept holds the records of what outlives jobs, such as persistent sandboxes and their snapshots.
// Each belongs to one tenant, and changes only by compare-and-set. Their files lie in the blob stores.
package kept

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/events"
)

// Table is one tenant's records of one kind, by name.
type Table[T any] struct {
	Bus          *bus.Bus
	Tenant, Kind string
}

// ErrUnchanged is how the function given to Update or Delete says that it wants no write. Neither returns it.
var ErrUnchanged = errors.New("the record is to stay as it is")

// hashOf gives two tokens of a subject. The first is short enough to be part of an id.
func hashOf(name string) (short, rest string) {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:4]), hex.EncodeToString(sum[4:16])
}

func (t Table[T]) under(tokens string) string {
	return "triplane.setting.kept." + t.Tenant + "." + t.Kind + "." + tokens
}

func (t Table[T]) subject(name string) string {
	short, rest := hashOf(name)
	return t.under(short + "." + rest)
}

func (t Table[T]) read(ctx context.Context, name string) (record T, sequence uint64, err error) {
	msg, err := t.Bus.Last(ctx, bus.Settings, t.subject(name))
	if msg == nil {
		return record, 0, err
	}
	record, err = events.Decode[T](msg.Data)
	return record, msg.Sequence, err
}

// Get returns a record, and whether there is one.
func (t Table[T]) Get(ctx context.Context, name string) (T, bool, error) {
	record, sequence, err := t.read(ctx, name)
	return record, sequence != 0, err
}

// Update stores what change makes of a record, which is zero if there is none. If another writer gets in
// between, change is called again with that one's record.
func (t Table[T]) Update(ctx context.Context, name string, change func(record *T, exists bool) error) (T, error) {
	for {
		record, sequence, err := t.read(ctx, name)
		if err == nil {
			err = change(&record, sequence != 0)
		}
		if err == nil {
			_, err = bus.Publish(ctx, t.Bus, t.subject(name), record, bus.After(sequence))
		}
		switch {
		case errors.Is(err, ErrUnchanged):
			return record, nil
		case !errors.Is(err, bus.ErrConflict):
			return record, err
		}
	}
}

// Delete removes a record unless allow objects, and reports whether there was one.
func (t Table[T]) Delete(ctx context.Context, name string, allow func(T) error) (found bool, err error) {
	for {
		// Erasing names one version, so a record that was changed meanwhile is still there, and is judged again.
		record, sequence, err := t.read(ctx, name)
		if err != nil || sequence == 0 {
			return found, err
		}
		if found, err = true, allow(record); err == nil {
			err = t.Bus.Erase(ctx, bus.Settings, sequence)
		}
		if errors.Is(err, ErrUnchanged) {
			return true, nil
		}
		if err != nil {
			return true, err
		}
	}
}

// Version changes with each Update of any record.
func (t Table[T]) Version(ctx context.Context) (uint64, error) {
	msg, err := t.Bus.Last(ctx, bus.Settings, t.under(">"))
	if msg == nil {
		return 0, err
	}
	return msg.Sequence, nil
}

// All returns every record, in no telling order.
func (t Table[T]) All(ctx context.Context) ([]T, error) { return t.matching(ctx, t.under(">")) }

func (t Table[T]) matching(ctx context.Context, filter string) ([]T, error) {
	// One that is changed while the others are read moves to the end, and so comes twice but is never missed.
	found := map[string]T{}
	var unread error
	err := t.Bus.Each(ctx, bus.Settings, filter, 0, func(msg *jetstream.RawStreamMsg) bool {
		found[msg.Subject], unread = events.Decode[T](msg.Data)
		return unread == nil
	})
	return slices.Collect(maps.Values(found)), errors.Join(err, unread)
}
