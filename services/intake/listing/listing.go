// Package listing pages through a tenant's jobs, in NATS and in the archive, the latest to change first.
//
// The order is that of the status stream. A job keeps its sequence there until it changes, also when it is
// archived, so a cursor is no more than a sequence.
package listing

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"math"
	"slices"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/joblog/archive"
	"github.com/triplane-run/triplane/pkg/events"
)

// Query asks for a page.
type Query struct {
	Tenant string
	Filter
	// Cursor is the previous page's Next, or 0 for the first.
	Cursor uint64
	Limit  int
	// Effort bounds the work of one page. It counts the messages read, and a file as fileEffort of them.
	Effort int
}

const fileEffort = 200

// Page has fewer jobs than were asked for if the effort ran out, and may have none.
type Page struct {
	Jobs []events.Status
	// Next is 0 if no job is left.
	Next uint64
	// Incomplete says that jobs which may belong on the page are in a file that is lost.
	Incomplete bool
}

// search gathers the candidates for one page.
type search struct {
	Query
	bus     *bus.Bus
	archive *archive.Archive
	found   map[string]row
	spent   int
	// lost is the highest sequence that a lost file may have held.
	lost uint64
}

type row struct {
	events.Status
	sequence uint64
}

// List returns one page.
func List(ctx context.Context, b *bus.Bus, a *archive.Archive, q Query) (Page, error) {
	if q.Limit == 0 {
		return Page{Jobs: []events.Status{}}, nil
	}
	s := &search{Query: q, bus: b, archive: a, found: map[string]row{}}
	// NATS comes first, so a job that is archived meanwhile is seen twice rather than never.
	floor, err := s.inNATS(ctx)
	if err == nil && q.admitsFinal() {
		floor, err = s.inArchive(ctx, floor)
	}
	if err != nil {
		return Page{}, err
	}
	return s.page(floor), nil
}

// consider reports whether the filter admits a status. It replaces any earlier one of the same job.
func (s *search) consider(sequence uint64, data []byte) bool {
	var status events.Status
	if json.Unmarshal(data, &status) != nil || s.found[status.ID].sequence > sequence {
		return false
	}
	if !s.admits(status) {
		delete(s.found, status.ID)
		return false
	}
	s.found[status.ID] = row{status, sequence}
	return true
}

// inArchive goes no lower than the search of NATS did. It returns the sequence down to which both are complete.
func (s *search) inArchive(ctx context.Context, floor uint64) (uint64, error) {
	before := cmp.Or(s.Cursor, math.MaxUint64)
	spent := 0
	for batch, err := range s.archive.Before(ctx, s.Tenant, before) {
		switch {
		case err != nil:
			return 0, err
		case batch.Through < floor || batch.Newest.Before(s.Since):
			return floor, nil
		case spent >= s.Effort || s.foundAbove(batch.Through) > s.Limit:
			return batch.Through + 1, nil
		}
		spent++
		for i, part := range batch.Parts {
			if !s.admitsAny(part) {
				continue
			}
			records, err := s.archive.Records(ctx, batch, i)
			if archive.Lost(err) {
				s.lost = max(s.lost, batch.Through)
			} else if err != nil {
				return 0, err
			}
			spent += fileEffort
			s.considerNewest(records, floor, before)
		}
	}
	return floor, nil
}

// considerNewest stops at more than a page of them, since the page then ends above the rest.
func (s *search) considerNewest(records []archive.Record, floor, before uint64) {
	admitted := 0
	for _, r := range slices.Backward(records) {
		if r.Sequence < floor || admitted > s.Limit {
			return
		}
		if r.Sequence < before && s.consider(r.Sequence, r.Status) {
			admitted++
		}
	}
}

func (s *search) foundAbove(sequence uint64) (n int) {
	for _, r := range s.found {
		if r.sequence > sequence {
			n++
		}
	}
	return n
}

// page leaves out what was found below floor, since other jobs may lie between.
func (s *search) page(floor uint64) Page {
	rows := slices.SortedFunc(maps.Values(s.found), func(a, b row) int { return cmp.Compare(b.sequence, a.sequence) })
	rows = rows[:s.foundAbove(max(floor, 1)-1)]
	p := Page{Jobs: []events.Status{}, Next: floor}
	if len(rows) > s.Limit {
		rows = rows[:s.Limit]
		p.Next = rows[s.Limit-1].sequence
	}
	p.Incomplete = s.lost >= max(p.Next, 1)
	for _, r := range rows {
		p.Jobs = append(p.Jobs, r.Status)
	}
	return p
}
