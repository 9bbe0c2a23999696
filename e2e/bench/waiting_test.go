//go:build tools

package bench

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// BenchmarkTenfoldWaiting fills one deployment with 10,000 jobs that wait for a signal and another with 100,000.
// Each job is submitted through the API. NATS and each service have a process of their own.
func BenchmarkTenfoldWaiting(b *testing.B) {
	size := max(10_000 / *shrink, 100)
	small, large := newWaitingRoom(b, size), newWaitingRoom(b, 10*size)
	byTurns := func(rounds int, do func(*waitingRoom)) {
		for range rounds {
			do(small)
			do(large)
		}
	}
	const parts = 10
	byTurns(parts, func(r *waitingRoom) { r.submit(r.size / parts) })
	byTurns(1, func(r *waitingRoom) { r.charge("take in", r.intake) })

	// A minute holds one of cleanup's looks for jobs to archive. The first ones also hold what the intake left to do.
	for minute := range 3 {
		var idle outlay
		item := fmt.Sprintf("idle minute %d CPU s", minute+1)
		small.add(item, outlayOf(b, small.everything(), func() {
			idle = outlayOf(b, large.everything(), func() { time.Sleep(time.Minute / time.Duration(*shrink)) })
		}).cpu.Seconds())
		large.add(item, idle.cpu.Seconds())
	}
	byTurns(1, func(r *waitingRoom) { r.add("NATS PSS MiB", pss(b, r.servers["nats"].PID())) })
	weigh := func(item string) {
		byTurns(9, func(r *waitingRoom) {
			time.Sleep(time.Second / time.Duration(*shrink))
			r.add(item, pss(b, r.services()...))
		})
		more := percentile(large.figures[item], 50) - percentile(small.figures[item], 50)
		b.Logf("%s: %.0f bytes more for each further job", item, more*mib/float64(large.size-small.size))
	}
	weigh("five services PSS MiB")

	byTurns(30, func(r *waitingRoom) {
		r.clock("new job ms", func() { finish(b, r.api, trueJob()) })
		r.clock("signal to receipt ms", r.wake)
	})
	byTurns(1, func(r *waitingRoom) { r.clock("first overview ms", r.count) })
	weigh("PSS after overview MiB")
	byTurns(3, func(r *waitingRoom) {
		for _, server := range r.servers {
			server.Kill()
		}
		r.clock("start after kill to receipt ms", func() { r.servers = r.ServeAll(); r.wake() })
	})
	compareBills(b, small.bill, large.bill)
}

// waitingRoom is a deployment, and the ids of its jobs that still wait.
type waitingRoom struct {
	*harness.World
	*bill
	servers map[string]*harness.Process
	api     *client.Client
	ids     []string
	intake  outlay
}

func newWaitingRoom(b *testing.B, size int) *waitingRoom {
	w := harness.New(b)
	w.Patience = 5 * time.Minute
	r := &waitingRoom{World: w, bill: newBill(b, size), servers: w.ServeAll(), api: w.Client()}
	finish(b, r.api, trueJob())
	return r
}

func (r *waitingRoom) services() (pids []int) {
	for name, server := range r.servers {
		if name != "nats" {
			pids = append(pids, server.PID())
		}
	}
	return pids
}

func (r *waitingRoom) everything() []int { return append(r.services(), r.servers["nats"].PID()) }

func (r *waitingRoom) clock(item string, do func()) {
	r.add(item, contender{run: do}.time().Seconds()*1000)
}

func (r *waitingRoom) submit(jobs int) {
	ids := make([]string, jobs)
	o := outlayOf(r.b, r.everything(), func() {
		atOnce(r.b, jobs, func(i int) {
			status, err := r.api.Submit(r.b.Context(), contract.Job{Steps: []contract.Step{{WaitFor: "go"}}})
			require.NoError(r.b, err)
			assert.Equal(r.b, events.Waiting, status.State)
			ids[i] = status.ID
		})
	})
	r.ids, r.intake = append(r.ids, ids...), outlay{r.intake.wall + o.wall, r.intake.cpu + o.cpu}
}

// wake signals any one of the jobs, and waits for its receipt.
func (r *waitingRoom) wake() {
	i := rand.IntN(len(r.ids))
	id := r.ids[i]
	r.ids = slices.Delete(r.ids, i, i+1)
	_, err := r.api.Signal(r.b.Context(), id, events.Signal{Name: "go"})
	require.NoError(r.b, err)
	require.Equal(r.b, events.Succeeded, r.Await(id, harness.Final).State)
}

// count asks what the dashboard does.
func (r *waitingRoom) count() {
	overview, err := r.api.Overview(r.b.Context(), time.Hour)
	require.NoError(r.b, err)
	require.Equal(r.b, len(r.ids), overview.Waiting)
}
