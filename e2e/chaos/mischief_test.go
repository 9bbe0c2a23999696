//go:build tools

package chaos

import (
	"math/rand/v2"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/natsd/disktest"
)

// mischief makes the faults. It deals them from a shuffled deck, so that a short run has one of each.
type mischief struct {
	t        *testing.T
	cluster  *cluster
	disk     disktest.Disk
	receiver *receiver
	random   *rand.Rand

	deck    []func()
	count   int
	thawing sync.WaitGroup
}

// tooLong is a pause that outlasts a lease, an ack wait and an action's timeout.
const tooLong = fleet.LeaseTime + 4*time.Second

func (m *mischief) newDeck() []func() {
	deck := []func(){
		func() { m.busyExecutor().signal(syscall.SIGKILL) },
		func() { m.busyExecutor().signal(syscall.SIGTERM) },
		func() { m.freeze(m.busyExecutor(), tooLong) },
		func() { m.freeze(m.one("scheduler"), tooLong) },
		func() { m.freeze(m.one("nats"), m.between(time.Second, tooLong)) },
		func() { m.one("nats").signal(syscall.SIGKILL) },
		func() { m.anyone().signal(syscall.SIGTERM) },
		func() { m.freeze(m.anyone(), m.between(time.Second, tooLong)) },
		func() { m.freeze(m.anyone(), m.between(0, 3*time.Second)) },
		m.cluster.killSchedulers,
		m.receiver.ambush,
		func() {
			for _, member := range m.cluster.members {
				member.signal(syscall.SIGKILL)
			}
		},
	}
	for _, service := range []string{"nats", "scheduler", "executor", "intake", "evidence", "cleanup"} {
		deck = append(deck, func() { m.one(service).signal(syscall.SIGKILL) })
	}
	m.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}

// strike lets the jobs get on for a moment, and makes the next fault. A pause overlaps the faults after it.
func (m *mischief) strike() {
	time.Sleep(m.between(500*time.Millisecond, 3*time.Second))
	if len(m.deck) == 0 {
		m.deck = m.newDeck()
	}
	m.deck[0]()
	m.deck, m.count = m.deck[1:], m.count+1
}

// fillDisk keeps the disk full under running services, and then under some that have to start on it.
func (m *mischief) fillDisk() {
	m.thawing.Wait()
	m.busyExecutor()
	free := m.disk.Fill(m.t)
	defer free()
	time.Sleep(4 * time.Second)
	for _, victim := range []*member{m.one("nats"), m.one("executor")} {
		if m.random.IntN(2) == 0 {
			victim.signal(syscall.SIGKILL)
		}
	}
	time.Sleep(2 * time.Second)
	m.count++
}

func (m *mischief) freeze(victim *member, length time.Duration) {
	victim.frozen.Add(1)
	victim.signal(syscall.SIGSTOP)
	m.thawing.Go(func() {
		time.Sleep(length)
		victim.signal(syscall.SIGCONT)
		victim.frozen.Add(-1)
	})
}

// busyExecutor waits a while for an executor to have something to lose.
func (m *mischief) busyExecutor() *member {
	fallback := m.one("executor")
	for range 400 {
		if busy := m.cluster.busy(); busy != nil {
			return busy
		}
		time.Sleep(50 * time.Millisecond)
	}
	return fallback
}

func (m *mischief) one(service string) *member { return m.pick(m.cluster.serving(service)) }
func (m *mischief) anyone() *member            { return m.pick(m.cluster.members) }

func (m *mischief) pick(members []*member) *member { return members[m.random.IntN(len(members))] }

func (m *mischief) between(least, most time.Duration) time.Duration {
	return least + time.Duration(m.random.Int64N(int64(most-least)))
}
