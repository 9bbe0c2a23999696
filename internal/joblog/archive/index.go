package archive

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/events"
)

// Place is where a job lies. The zero value is that of a job which was never archived.
type Place struct{ batch, part int }

// expired is the place of a job that is gone.
var expired = Place{batch: -1}

// Known reports whether the job was ever archived.
func (p Place) Known() bool { return p != Place{} }

// Expired reports whether the job's log has been deleted.
func (p Place) Expired() bool { return p == expired }

// Find looks a job up in the index.
func (a *Archive) Find(ctx context.Context, ref events.Ref) (Place, error) {
	if !events.ValidID(ref.ID) {
		return Place{}, nil
	}
	s, _, err := a.shard(ctx, shardSubject(ref))
	_, place := s.find(ref.ID)
	return place, err
}

// A shard is the part of a tenant's index whose ids begin with the same two letters: one of 1,024 messages,
// however many jobs there are. It is a sorted table, so that a search need not decode it.
type shard []byte

// A row is the rest of an id, the batch and the part.
const (
	prefixSize = 2
	keySize    = 18
	rowSize    = keySize + 4 + 2
)

func shardSubject(ref events.Ref) string { return subject(ref.Tenant, "ids."+ref.ID[:prefixSize]) }

func (a *Archive) shard(ctx context.Context, subject string) (shard, uint64, error) {
	s, sequence, err := fetch[shard](ctx, a.bus, subject)
	return s, sequence, cmp.Or(err, s.check(subject))
}

// check keeps a damaged shard from being read as one that lacks an id.
func (s shard) check(subject string) error {
	if len(s)%rowSize != 0 {
		return fmt.Errorf("the archive's index is damaged at %s", subject)
	}
	return nil
}

// find also returns the offset at which the id's row is, or belongs.
func (s shard) find(id string) (int, Place) {
	key := id[prefixSize:]
	at := rowSize * sort.Search(len(s)/rowSize, func(i int) bool { return string(s[i*rowSize:][:keySize]) >= key })
	if len(s) < at+rowSize || string(s[at:][:keySize]) != key {
		return at, Place{}
	}
	value := s[at+keySize:]
	return at, Place{batch: int(int32(binary.BigEndian.Uint32(value))), part: int(binary.BigEndian.Uint16(value[4:]))}
}

// with changes a row only to expire it, so a writer that comes late undoes nothing.
func (s shard) with(id string, p Place) shard {
	row := binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32([]byte(id[prefixSize:]), uint32(p.batch)), uint16(p.part))
	switch at, old := s.find(id); {
	case !old.Known():
		return slices.Concat(s[:at], row, s[at:])
	case p.Expired():
		return slices.Concat(s[:at], row, s[at+rowSize:])
	default:
		return s
	}
}

// idsAt reads the whole index for the jobs in one place.
func (a *Archive) idsAt(ctx context.Context, tenant string, at Place) (ids []string, err error) {
	var unreadable error
	prefix := subject(tenant, "ids.")
	err = a.bus.Each(ctx, bus.Archive, prefix+"*", 0, func(msg *jetstream.RawStreamMsg) bool {
		s, err := events.Decode[shard](msg.Data)
		if unreadable = cmp.Or(err, s.check(msg.Subject)); unreadable != nil {
			return false
		}
		for row := range slices.Chunk(s, rowSize) {
			id := strings.TrimPrefix(msg.Subject, prefix) + string(row[:keySize])
			if _, place := row.find(id); place == at {
				ids = append(ids, id)
			}
		}
		return true
	})
	// A shard that changed meanwhile came twice.
	slices.Sort(ids)
	return slices.Compact(ids), errors.Join(err, unreadable)
}

func (a *Archive) indexExpired(ctx context.Context, tenant string, ids []string) error {
	places := map[string]Place{}
	for _, id := range ids {
		places[id] = expired
	}
	return a.index(ctx, tenant, places)
}

// index enters jobs by their ids.
func (a *Archive) index(ctx context.Context, tenant string, places map[string]Place) error {
	shards := map[string][]string{}
	for id := range places {
		subject := shardSubject(events.Ref{Tenant: tenant, ID: id})
		shards[subject] = append(shards[subject], id)
	}
	return inParallel(slices.Collect(maps.Keys(shards)), func(subject string) error {
		for {
			old, sequence, err := a.shard(ctx, subject)
			s := old
			for _, id := range shards[subject] {
				s = s.with(id, places[id])
			}
			if err != nil || slices.Equal(s, old) {
				return err
			}
			if _, err := bus.Publish(ctx, a.bus, subject, s, bus.After(sequence)); !errors.Is(err, bus.ErrConflict) {
				return err
			}
		}
	})
}
