package board

import (
	"hash/maphash"
	"maps"

	"github.com/triplane-run/triplane/pkg/events"
)

// waits has the jobs that wait. There may be any number of them, so each is no more than a hash of its id.
type waits struct {
	seed maphash.Seed
	all  map[uint64]struct{}
	// forPeople has the sequence of the status of each job that only a person can move on.
	forPeople map[uint64]uint64
}

func newWaits() waits {
	return waits{seed: maphash.MakeSeed(), all: map[uint64]struct{}{}, forPeople: map[uint64]uint64{}}
}

// note takes a job's latest status, and reports whether it needs no line.
func (w waits) note(line Line) (waiting bool) {
	key := maphash.String(w.seed, line.ID)
	delete(w.all, key)
	delete(w.forPeople, key)
	if line.WaitingFor.Person() {
		w.forPeople[key] = line.Sequence
	}
	if waiting = line.State == events.Waiting; waiting {
		w.all[key] = struct{}{}
	}
	return waiting
}

// keepOnly forgets every job but those with these ids.
func (w waits) keepOnly(ids map[string]bool) {
	keys := make(map[uint64]bool, len(ids))
	for id := range ids {
		keys[maphash.String(w.seed, id)] = true
	}
	maps.DeleteFunc(w.all, func(key uint64, _ struct{}) bool { return !keys[key] })
	maps.DeleteFunc(w.forPeople, func(key, _ uint64) bool { return !keys[key] })
}
