package joblog

import (
	"context"
	"sync"
	"time"
)

const (
	// perSlot is how many of one tenant's turns a process holds for each slot. It is enough to keep the slots
	// busy, and leaves most of a backlog to any process.
	perSlot = 4
	// pace spaces the turns that are put back, so that no more come again in a second however many there are.
	pace = 5 * time.Millisecond
	// A turn that is put back stays away at least as long as it has waited, within these bounds.
	briefly, awhile = 50 * time.Millisecond, 2 * time.Second
)

// shares divides a phase's slots among tenants. Each has one of its own, which no other's backlog can
// take, and they queue for the rest. So a tenant that is alone has them all.
type shares struct {
	common chan struct{}
	room   int

	mu      sync.Mutex
	tenants map[string]*share
}

type share struct {
	own chan struct{}
	// held counts the turns that run or wait here, and back is when the last that was put back will come again.
	held int
	back time.Time
}

func newShares(slots int) *shares {
	return &shares{common: make(chan struct{}, slots-1), room: perSlot * slots, tenants: map[string]*share{}}
}

// join returns a tenant's share, for one run. If that is full, it says how long the turn is to stay away.
func (s *shares) join(tenant string, queued, now time.Time) (*share, time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tenants[tenant]
	if t == nil {
		t = &share{own: make(chan struct{}, 1)}
		s.tenants[tenant] = t
	}
	if t.held < s.room {
		t.held++
		return t, 0
	}
	away := max(min(now.Sub(queued), awhile), briefly, t.back.Add(pace).Sub(now))
	t.back = now.Add(away)
	return nil, away
}

// run waits for a slot, and calls do in it.
func (s *shares) run(ctx context.Context, t *share, do func() error) error {
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		t.held--
	}()
	select {
	case t.own <- struct{}{}:
		defer func() { <-t.own }()
	case s.common <- struct{}{}:
		defer func() { <-s.common }()
	case <-ctx.Done():
		return ctx.Err()
	}
	return do()
}
