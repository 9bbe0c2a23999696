//go:build linux && (amd64 || arm64)

package local

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/triplane-run/triplane/services/executor/local/jail"
	"github.com/triplane-run/triplane/services/executor/local/rootfs"
)

// spares keeps at most one cell raised for a driver's next box. It makes one only after a box, and drops one
// that waits too long, so an idle executor has none.
type spares struct {
	machine   *Machine
	headStart time.Duration
	// busy counts the spares that no box has taken, until they are gone.
	busy sync.WaitGroup

	mu     sync.Mutex
	next   *spare
	closed bool
	// lastBox is when a box last asked for a spare, and lull is the time between that and the one before.
	lastBox time.Time
	lull    time.Duration
}

// Raising a cell takes as much of a processor as the whole of a short job. So after a lull, when the next box is
// likely to be far off too, the job that has just begun gets a head start.
const (
	longLull  = 100 * time.Millisecond
	headStart = 25 * time.Millisecond
)

type spare struct {
	*cell
	expiry *time.Timer
	// hurry ends its wait to be raised.
	hurry context.CancelFunc
	// raised is closed once the rest may be read.
	raised chan struct{}
	err    error
	// bound is what the host had at the places that the cell shows.
	bound []jail.FileID
}

// await returns once the cell is raised, or has failed to be. It no longer expires.
func (s *spare) await() {
	s.expiry.Stop()
	s.hurry()
	<-s.raised
}

// refill begins to raise a cell of the host image, unless there is one.
func (s *spares) refill(plan plan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.machine
	if s.next != nil || s.closed || m.spareLife == 0 {
		return
	}
	// Its cgroups keep this name, which tells whose they are even without the journal.
	id := fmt.Sprintf("spare-%.4x-%s", sha256.Sum256([]byte(m.journal)), rand.Text()[:8])
	if m.hold(id, id) != nil {
		return
	}
	var delay time.Duration
	if s.lull >= longLull {
		delay = s.headStart
	}
	waiting, hurry := context.WithTimeout(context.Background(), delay)
	next := &spare{cell: m.newCell(id), hurry: hurry, raised: make(chan struct{})}
	s.next, next.expiry = next, time.AfterFunc(m.spareLife, func() { s.expire(next) })
	s.busy.Add(1)
	go func() {
		defer close(next.raised)
		<-waiting.Done()
		next.bound = boundBy(m.host)
		next.err = next.raise(plan)
	}()
}

// take returns the spare cell, which is then listed under id, or nil. One that is still being raised is no later
// than a new one would be.
func (s *spares) take(id string) *cell {
	s.mu.Lock()
	taken := s.next
	s.next, s.lull, s.lastBox = nil, time.Since(s.lastBox), time.Now()
	s.mu.Unlock()
	if taken == nil {
		return nil
	}
	taken.await()
	m := s.machine
	if taken.err != nil || taken.ended() || !slices.Equal(taken.bound, boundBy(m.host)) || m.journal.rename(taken.id, id) != nil {
		s.drop(taken) // a new cell meets the same trouble, if it lasts, and reports it
		return nil
	}
	m.letGo(taken.id)
	taken.id = id
	s.busy.Done()
	return taken.cell
}

func (s *spares) expire(old *spare) {
	s.mu.Lock()
	untaken := s.next == old
	if untaken {
		s.next = nil
	}
	s.mu.Unlock()
	if untaken {
		s.drop(old)
	}
}

func (s *spares) drop(unused *spare) {
	defer s.busy.Done()
	unused.await()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_ = unused.destroy(ctx, func() {}) // the journal keeps what is left, for Sweep
}

// close returns when there is no spare, and will be none.
func (s *spares) close() {
	s.mu.Lock()
	last := s.next
	s.next, s.closed = nil, true
	s.mu.Unlock()
	if last != nil {
		s.drop(last)
	}
	s.busy.Wait()
}

// boundBy identifies what an image binds. A mount goes on showing a file that the host has replaced, as the
// installation of a library does to the loader's cache.
func boundBy(image rootfs.Image) []jail.FileID {
	sources := make([]string, len(image.Binds))
	for i, bind := range image.Binds {
		sources[i] = bind.Source
	}
	return jail.Identify(sources)
}
