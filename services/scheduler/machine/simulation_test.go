package machine_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

const defaultSchedules = 1500

var (
	schedules = flag.Uint64("schedules", defaultSchedules, "how many schedules TestSimulation runs")
	firstSeed = flag.Uint64("seed", 0, "the seed of TestSimulation's first schedule")
)

// TestSimulation runs random jobs through a model of the whole system in which things go wrong. A
// schedule follows from its seed alone.
func TestSimulation(t *testing.T) {
	var (
		next    atomic.Uint64
		workers sync.WaitGroup
		mu      sync.Mutex
		seen    = map[string]int{}
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := next.Add(1); n <= *schedules && !t.Failed(); n = next.Add(1) {
				seed := *firstSeed + n - 1
				w := simulate(seed, nil)
				if w.broken != "" {
					var transcript strings.Builder
					simulate(seed, &transcript)
					t.Errorf("%s\n%s\nrepeat it with -run TestSimulation -seed %d -schedules 1", w.broken, &transcript, seed)
				}
				mu.Lock()
				for _, e := range w.log.Log {
					seen[e.Type]++
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	t.Logf("%d schedules logged %v", *schedules, seen)

	if *schedules >= defaultSchedules && !t.Failed() {
		assert.Subset(t, slices.Collect(maps.Keys(seen)), strings.Fields(`
			submitted assigned setup_finished step_finished check_finished collected released sealed cleaned
			queued unqueued failed_over failed_back
			executor_lost platform_fault dead_letter step_timeout sandbox_timeout job_timeout approval_expired
			cancel_requested reject_requested rerun_requested approved signalled slept resolved
			action_intended action_done action_retry action_refused action_unknown
			command_sent commands_ended checkpointed sandbox_stopped stop_requested close_requested network_narrowed widening_requested max_lifetime
			held_up acquired saved sandbox_expired snapshot_missing
			succeeded failed cancelled timed_out rejected`), "the schedules must reach every kind of entry")
	}
}

func TestSimulationFollowsFromItsSeed(t *testing.T) {
	for seed := range uint64(20) {
		var first, second strings.Builder
		simulate(seed, &first)
		simulate(seed, &second)
		assert.Equal(t, first.String(), second.String())
	}
}

// In this schedule a job with a persistent sandbox is cancelled while its approved write is in doubt.
func TestAWriteInDoubtIsSettledBeforeTheSnapshot(t *testing.T) {
	var transcript strings.Builder
	assert.Empty(t, simulate(7607, &transcript).broken)
	assert.Regexp(t, `(?s)cancel_requested[^\n]*\n[^\n]*action_retry +finishing act .*action_intended.* saved `, transcript.String())
}

// dice is the only source of chance.
type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 0))} }

func (d dice) chance(p float64) bool { return d.Float64() < p }

func (d dice) upTo(limit time.Duration) time.Duration {
	return 1 + time.Duration(d.Int64N(int64(limit)))
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// sometimes returns a bound on a wait, or none.
func (d dice) sometimes(p float64, limit time.Duration) contract.Duration {
	if d.chance(p) {
		return contract.Duration(d.upTo(limit))
	}
	return 0
}

func randomJob(d dice) contract.Job {
	c := &contract.Contract{}
	c.Control.MaxAttempts, c.Control.ApprovalTimeout = 1+d.IntN(5), d.sometimes(0.2, time.Minute)
	c.Execution.SessionTimeoutSeconds, c.Execution.Isolation = 60, contract.Namespace
	if d.chance(0.4) {
		c.Execution.Region, c.Execution.FailoverRegions = "eu", pick(d, nil, []string{"us"}, []string{"us", "ap"}, []string{"ap", "us"})
		c.Execution.Requires = pick(d, nil, []string{"gpu"})
	}
	for _, pause := range []contract.Pause{contract.ScopeExpansion, contract.PullRequestCreation, contract.ProductionAction} {
		if d.chance(0.3) {
			c.Control.PauseBefore = append(c.Control.PauseBefore, pause)
		}
	}
	if d.chance(0.4) {
		c.Evidence.PromoteIf = []contract.Condition{contract.ReviewerApproves}
	}

	j := contract.Job{Contract: c, Timeout: d.sometimes(0.15, 2*time.Minute)}
	command := func(list string, i int) contract.Step {
		return contract.Step{Name: fmt.Sprint(list, i), Run: contract.Command{Shell: "true"}, Retries: d.IntN(3)}
	}
	for i := range d.IntN(2) {
		j.Setup = append(j.Setup, command("setup", i))
	}
	for i := range 1 + d.IntN(4) {
		name := fmt.Sprint("step", i)
		j.Steps = append(j.Steps, pick(d,
			command("step", i), command("step", i), command("step", i),
			contract.Step{Name: name, Approval: "go on?", Timeout: d.sometimes(0.2, time.Minute)},
			contract.Step{Name: name, Sleep: new(d.sometimes(0.8, 20*time.Second))},
			contract.Step{Name: name, WaitFor: pick(d, "a", "b"), Timeout: d.sometimes(0.2, time.Minute)},
			contract.Step{Name: name, Action: pick(d, "reserve", "charge")},
			contract.Step{Name: name, Action: pick(d, "reserve", "import", "propose")},
		))
	}
	for i := range d.IntN(3) {
		check := command("check", i)
		check.Required = new(d.chance(0.7))
		j.Checks = append(j.Checks, check)
	}
	if d.chance(0.7) {
		j.Promote = &contract.Promote{Action: pick(d, "push", "import")}
	}
	mayOpen(d, &j)
	mayKeep(d, &j)
	return j
}

// verify checks what only the model can know, once nothing more happens.
func (w *world) verify() {
	j := w.log
	if !j.Exists() || j.Phase != events.PhaseDone {
		w.fail("an accepted job never reached a final state")
		return
	}
	for _, step := range slices.Sorted(maps.Keys(w.writes)) {
		if w.writes[step] > 1 {
			w.fail("the write of " + step + " was made more than once")
		}
		if outcome := j.ActionOf(step).Outcome; outcome != events.Done && outcome != events.Unknown {
			w.fail("the log denies the write of " + step + ", which was made")
		}
	}
	for _, a := range j.Actions() {
		if a.Outcome == events.Done && w.writes[a.Step] == 0 {
			w.fail("the log claims the write of " + a.Step + ", which was never made")
		}
	}
	w.verifyCommands(j)
	for _, id := range w.accepted {
		if !slices.ContainsFunc(j.Log, func(e *events.Entry) bool { return e.Request != nil && e.Request.ID == id }) {
			w.fail("the request " + id + " was accepted, and is not in the log")
		}
	}
}
