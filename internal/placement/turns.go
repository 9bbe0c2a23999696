package placement

import (
	"cmp"
	"maps"
)

// Line is some of one tenant's queued jobs, which the same executors may take.
type Line struct {
	Tenant string
	// Backlog counts the tenant's jobs in all of its lines.
	Backlog int
	// First is the ticket of the line's oldest job. A lower one is older.
	First     uint64
	Executors []Executor
}

// Turns remembers whom each pool served last. Each pool has turns of its own, or a tenant that is served
// often in one would never come first in another. The zero value has served nobody.
type Turns struct {
	served map[turn]uint64
	clock  uint64
}

type turn struct{ pool, tenant string }

// Serve sends a tenant to the back of a pool's turns.
func (t *Turns) Serve(pool, tenant string) {
	if t.served == nil {
		t.served = map[turn]uint64{}
	}
	t.clock++
	t.served[turn{pool, tenant}] = t.clock
}

// Clone returns turns to plan ahead with.
func (t *Turns) Clone() Turns { return Turns{served: maps.Clone(t.served), clock: t.clock} }

// Next chooses the line whose first job is to start now, and an executor for it. The line is nil if no
// executor that could take one has a free slot.
func (t *Turns) Next(lines []*Line, free map[string]int) (*Line, Executor) {
	type match struct {
		line     *Line
		executor Executor
	}
	// Each executor wants the oldest job of the tenant that its pool has kept waiting longest.
	wanted := map[string]match{}
	for _, line := range lines {
		for _, e := range line.Executors {
			if rival := wanted[e.Name].line; free[e.Name] > 0 && (rival == nil || t.before(e.Pool, line, rival)) {
				wanted[e.Name] = match{line, e}
			}
		}
	}
	// The oldest of those goes first, and to the plainest executor, which leaves special ones to jobs that need them.
	var best match
	for _, m := range wanted {
		if best.line == nil || cmp.Or(
			cmp.Compare(m.line.First, best.line.First),
			cmp.Compare(len(m.executor.Tags), len(best.executor.Tags)),
			cmp.Compare(free[best.executor.Name], free[m.executor.Name]),
			cmp.Compare(m.executor.Name, best.executor.Name),
		) < 0 {
			best = m
		}
	}
	return best.line, best.executor
}

func (t *Turns) before(pool string, a, b *Line) bool {
	return cmp.Or(
		cmp.Compare(t.served[turn{pool, a.Tenant}], t.served[turn{pool, b.Tenant}]),
		cmp.Compare(a.Backlog, b.Backlog),
		cmp.Compare(a.First, b.First),
	) < 0
}
