package recovery

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

func TestAnExecutorThatDiesOnEveryAttemptFailsTheJob(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	executor := w.ServeAll()["executor"]
	id := w.Submit(heldJob + "agent_compute_contract: {control_plane: {max_attempts: 3}}")
	for range 3 {
		w.AwaitHold(1)
		executor.Kill()
		awaitNoHolder(w)
		executor = executor.Restart()
	}

	status := requireEnds(t, w, id, events.Failed, events.ReasonExecutorLost)
	assert.Contains(t, status.Message, "attempt 3 of 3")
	assert.Equal(t, 3, status.Attempt)
	assert.Equal(t, []int{1, 3}, tries(status))
	lost, assigned := entries(t, w, id, "executor_lost"), entries(t, w, id, "assigned")
	require.Len(t, assigned, 3)
	for i, backoff := range []time.Duration{time.Second, 2 * time.Second} {
		due := lost[i].Position.Due
		assert.Equal(t, backoff, due.Sub(lost[i].Time))
		assert.False(t, assigned[i+1].Time.Before(due), "attempt %d began during its back-off", i+2)
	}
	assert.Equal(t, allConfirmed, w.Evidence(id).Receipt.Cleanup)
	assert.Empty(t, w.Leaks())
}

func TestAStepFarLongerThanTheAckWaitRunsOnce(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.ServeAll()
	w.Serve("executor")
	seconds := fmt.Sprint((5 * bus.AckWait).Seconds())
	id := w.Submit("steps: [{run: [sleep, '" + seconds + "']}]")

	started := map[int]bool{}
	w.Await(id, inState(events.Running))
	for client := w.Client(); ; time.Sleep(250 * time.Millisecond) {
		for _, process := range w.Running() {
			if slices.Equal(process.Args, []string{"sleep", seconds}) {
				started[process.PID] = true
			}
		}
		status, err := client.Status(t.Context(), id)
		require.NoError(t, err)
		if status.Phase != events.PhaseExecute || len(started) > 1 || time.Since(status.CreatedAt) > w.Patience {
			break
		}
	}
	assert.Len(t, started, 1)
	assert.Equal(t, []int{1}, tries(requireSucceeds(t, w, id)))
	assert.Len(t, entries(t, w, id, "assigned"), 1)
}

func TestAnotherExecutorResumesAtTheFirstUnfinishedStep(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	first := w.ServeAll()["executor"]
	w.Repo("shop", harness.Files{"kept": "kept\n", "doomed": "doomed\n", ".gitignore": "/deps\n"})
	id := w.Submit(`
source: {git: ./shop}
setup:
  - {name: deps, run: echo deps >deps}
steps:
  - name: draw
    run: rm doomed; cat /proc/sys/kernel/random/uuid | tee ~/token token
  - name: held
    run: echo held | tee -a ~/token >>token; ` + harness.Hold + `
  - {name: show, run: cat ~/token token deps; ls}
checks:
  - {name: unit, run: test -f token -a -f deps -a ! -e doomed}
`)
	w.AwaitHold(1)
	lost := holders(w)[0].PID
	w.Serve("executor")
	first.Kill()
	w.Eventually("the first try has ended", func() bool {
		return !slices.ContainsFunc(holders(w), func(r harness.Running) bool { return r.PID == lost })
	})
	w.Release()
	first.Restart() // to answer for its host

	status := requireSucceeds(t, w, id)
	assert.Equal(t, 2, status.Attempt)
	assert.Equal(t, []int{1, 1, 2, 1}, tries(status))
	e := w.Evidence(id)
	token := e.File("logs/draw.stdout") + "held\n"
	assert.Equal(t, token+token+"deps\ndeps\nkept\ntoken\n", e.File("logs/show.stdout"), "the lost try has left no trace")
	assert.Equal(t, events.DiffStat{Files: 2, Added: 2, Removed: 1}, e.Run.Diff.DiffStat)
	require.Len(t, e.Run.Attempts, 2)
	assert.NotEqual(t, e.Run.Attempts[0].Host, e.Run.Attempts[1].Host)
	assert.Equal(t, events.ReasonExecutorLost, e.Run.Attempts[0].Fault.Reason)
	assert.Empty(t, w.Leaks())
}

// BenchmarkResume measures from the kill of an executor to the log's entry that gives its job to another.
func BenchmarkResume(b *testing.B) {
	const promised = 15 * time.Second
	w := harness.New(b)
	executor := w.ServeAll()["executor"]
	var slowest time.Duration
	for b.Loop() {
		id := w.Submit(heldJob)
		w.AwaitHold(1)
		killed := time.Now()
		executor.Kill()
		awaitNoHolder(w)
		executor = executor.Restart()
		w.Release()
		requireSucceeds(b, w, id)
		slowest = max(slowest, entries(b, w, id, "assigned")[1].Time.Sub(killed))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(slowest.Seconds(), "s-to-resume")
	assert.Less(b, slowest, promised)
}

func TestAStepsOwnRetriesStartFromItsCheckpoint(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Up()
	// The step fails when its sleep gets SIGTERM, and passes when the world releases it.
	id := w.Submit(`
agent_compute_contract: {control_plane: {max_attempts: 1}}
steps:
  - {name: first, run: echo first | tee log >~/log}
  - name: flaky
    retries: 2
    run: echo flaky | tee -a log >>~/log; cat log ~/log; sleep 900; test $? = 137
`)
	for try := 1; try <= 2; try++ {
		w.AwaitHold(1)
		require.NoError(t, syscall.Kill(holders(w)[0].PID, syscall.SIGTERM))
		w.Await(id, func(s events.Status) bool { return s.Steps[1].Tries > try })
	}
	w.Release()

	status := requireSucceeds(t, w, id)
	assert.Equal(t, []int{1, 3}, tries(status))
	assert.Equal(t, 1, status.Attempt)
	e := w.Evidence(id)
	for _, log := range []string{"logs/try-1/flaky.stdout", "logs/try-2/flaky.stdout", "logs/flaky.stdout"} {
		assert.Equal(t, strings.Repeat("first\nflaky\n", 2), e.File(log))
	}
}

func TestAFrozenExecutorLosesItsGuestAndItsSay(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	frozen := w.ServeAll()["executor"]
	q := connect(t, w)
	id := w.Submit(heldJob)
	w.AwaitHold(1)
	before := history(t, w, id)
	stale := before[len(before)-1].Position
	frozen.Signal(syscall.SIGSTOP)
	awaitNoHolder(w) // with no other executor, and nobody who could have told it

	w.Serve("executor")
	w.AwaitHold(1)
	resumed := history(t, w, id)
	reports := make(chan *nats.Msg, 64)
	for _, subject := range []string{bus.ProgressSubject(ref(id)), bus.Directly(bus.ProgressSubject(ref(id)))} {
		_, err := q.Conn.ChanSubscribe(subject, reports)
		require.NoError(t, err)
	}
	require.NoError(t, q.Conn.Flush())
	frozen.Signal(syscall.SIGCONT)
	w.Eventually("the thawed executor has reported", func() bool { return len(reports) > 0 })
	w.Eventually("the scheduler has taken the report", func() bool {
		left, err := q.Last(t.Context(), bus.Reports, bus.ProgressSubject(ref(id)))
		return left == nil && err == nil
	})

	// That report was of a lapsed lease. One of success fares no better, even if it quotes the present task.
	for _, at := range []events.Position{stale, resumed[len(resumed)-1].Position} {
		task := at.Assignment.Task
		verdict, err := bus.Ask(t.Context(), q.Bus, bus.ProgressSubject(ref(id)), work.Report{Turn: at.Turn, Progress: &work.Progress{
			Executor: stale.Assignment.Executor,
			Run:      &events.Run{Stage: task.Stage, Name: task.Name, Try: task.Try, Epoch: at.Assignment.Epoch, ExitCode: new(0)},
		}})
		require.NoError(t, err)
		assert.Nil(t, verdict.Order)
	}
	assert.Equal(t, resumed, history(t, w, id))

	w.Release()
	assert.Equal(t, []int{1, 2}, tries(requireSucceeds(t, w, id)))
	e := w.Evidence(id)
	assert.Equal(t, "first\nheld\n", e.File("logs/held.stdout"))
	assert.Equal(t, allConfirmed, e.Receipt.Cleanup)
	assert.Empty(t, w.Leaks())
}

func TestTheDenialsOfALostTryAreEvidence(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	executor := w.ServeAll()["executor"]
	id := w.Submit(`
agent_compute_contract: {control_plane: {max_attempts: 1}}
steps:
  - name: reach
    run: git ls-remote http://denied.test/shop.git; ` + harness.Hold)
	w.AwaitHold(1)
	w.Eventually("the denial is stored", func() bool {
		parts, _ := filepath.Glob(filepath.Join(w.Data, "blobs", "*", "jobs", id, work.NetworkPart("reach", 1, 0)))
		return len(parts) > 0
	})
	executor.Restart()

	requireEnds(t, w, id, events.Failed, events.ReasonExecutorLost)
	e := w.Evidence(id)
	decisions := harness.Lines[events.Decision](e, receipt.NetworkFile)
	require.NotEmpty(t, decisions)
	got := decisions[0]
	assert.Equal(t, []any{"reach", 1, events.Deny, "denied.test"}, []any{got.Step, got.Try, got.Verdict, got.Host})
	assert.Nil(t, e.Run.Commands[0].ExitCode)
}
