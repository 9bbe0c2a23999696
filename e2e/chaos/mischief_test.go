//go:build tools

package chaos

import (
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/natsd/disktest"
)

// mischief makes the faults. It deals them from a shuffled deck, so that a short run has one of each.
type mischief struct {
	t        *testing.T
	cluster  *cluster
	receiver *receiver
	random   *rand.Rand
	// tooLong is a pause that outlasts a lease, an ack wait and an action's timeout.
	tooLong time.Duration
	// more are faults that only this deployment can have.
	more []func()

	deck    []func()
	count   int
	thawing sync.WaitGroup
}

func newMischief(t *testing.T, c *cluster, o *outside, seed uint64, lease time.Duration) *mischief {
	o.receiver.crashWith(c.killSchedulers)
	return &mischief{t: t, cluster: c, receiver: o.receiver, random: rand.New(rand.NewPCG(seed, 0)), tooLong: lease + 4*time.Second}
}

func (m *mischief) newDeck() []func() {
	deck := []func(){
		func() { m.busyExecutor().signal(syscall.SIGKILL) },
		func() { m.busyExecutor().signal(syscall.SIGTERM) },
		func() { m.freeze(m.busyExecutor(), m.tooLong) },
		func() { m.freeze(m.one("scheduler"), m.tooLong) },
		func() { m.freeze(m.one("nats"), m.between(time.Second, m.tooLong)) },
		func() { m.one("nats").signal(syscall.SIGKILL) },
		func() { m.anyone().signal(syscall.SIGTERM) },
		func() { m.freeze(m.anyone(), m.between(time.Second, m.tooLong)) },
		func() { m.freeze(m.anyone(), m.between(0, 3*time.Second)) },
		m.cluster.killSchedulers,
		m.receiver.ambush,
		func() {
			for _, member := range m.cluster.living() {
				member.signal(syscall.SIGKILL)
			}
		},
	}
	for _, service := range []string{"nats", "scheduler", "executor", "intake", "evidence", "cleanup"} {
		deck = append(deck, func() { m.one(service).signal(syscall.SIGKILL) })
	}
	deck = append(deck, m.more...)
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
func (m *mischief) fillDisk(disk disktest.Disk, machine *harness.World) {
	m.thawing.Wait()
	m.busyExecutor()
	free := disk.Fill(m.t)
	defer free()
	time.Sleep(4 * time.Second)
	for _, service := range []string{"nats", "executor"} {
		onIt := slices.DeleteFunc(m.cluster.serving(service), func(victim *member) bool { return victim.machine != machine })
		if m.random.IntN(2) == 0 {
			m.pick(onIt).signal(syscall.SIGKILL)
		}
	}
	time.Sleep(2 * time.Second)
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
func (m *mischief) anyone() *member            { return m.pick(m.cluster.living()) }

func (m *mischief) pick(members []*member) *member { return members[m.random.IntN(len(members))] }

func (m *mischief) between(least, most time.Duration) time.Duration {
	return least + time.Duration(m.random.Int64N(int64(most-least)))
}
