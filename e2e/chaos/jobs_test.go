//go:build tools

package chaos

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
)

// kind is a sort of job, what its caller does, and how it must end.
type kind struct {
	name string
	// middle is steps that come between the first and the last.
	middle string
	// action is the promotion, if there is one.
	action string
	// reviewed jobs wait for an approval. A twin is submitted twice at once, under one key.
	reviewed, twin bool
	// cancelIn is the phase in which the caller cancels, a moment after seeing it.
	cancelIn events.Phase
	// reason is why it does not succeed.
	reason events.Reason
}

var kinds = []kind{
	{name: "plain"},
	{name: "long", middle: "{run: sleep 1}, {run: sleep 1},"},
	{name: "failing", middle: "{run: echo stray >>trail; exit 3, retries: 1},", reason: events.ReasonStepFailed},
	{name: "sleeping", middle: "{sleep: 2s},"},
	{name: "signalled", middle: `{name: go, wait_for: go}, {run: 'grep -q "$INPUT_MARK" $TRIPLANE_RESULTS/go.json'},`},
	{name: "approved in mid-job", middle: "{approval: go on},"},
	{name: "rejected", reviewed: true, action: "plain", reason: events.ReasonRejected},
	{name: "cancelled", middle: "{run: sleep 900},", cancelIn: events.PhaseExecute, reason: events.ReasonCancelled},
	{name: "cancelled as it promotes", action: "reconciles", cancelIn: events.PhaseAct},
	{name: "keyed", twin: true, action: "plain"},
	{name: "pushed", action: "push"},
	{name: "reviewed and pushed", reviewed: true, action: "push"},
	{name: "posted", reviewed: true, action: "plain"},
	{name: "posted and asked about", action: "reconciles"},
	{name: "posted to one that deduplicates", action: "deduplicates"},
	{name: "posted to one that does both", action: "both"},
}

// job is one job of the run. Its driver fills in the second half.
type job struct {
	kind
	mark   string
	mishap mishap
	// delay is how long its caller takes to act.
	delay time.Duration
	// regions are the job's own and those that it may fail over to. With none it may run anywhere.
	regions []string

	id     string
	status events.Status
	// flaw and why are set if the driver gave it up.
	flaw flaw
	why  string
}

func (j *job) String() string { return fmt.Sprintf("%s (%s)", j.id, j.name) }

// plan deals out the kinds evenly, and the mishaps evenly within each kind.
func plan(count int, seed uint64) []*job {
	random := rand.New(rand.NewPCG(seed, 1))
	jobs := make([]*job, count)
	for i := range jobs {
		jobs[i] = &job{
			kind: kinds[i%len(kinds)], mishap: mishaps[i/len(kinds)%len(mishaps)],
			mark: fmt.Sprintf("job%d", i), delay: time.Duration(random.ExpFloat64() * float64(200*time.Millisecond)),
		}
	}
	random.Shuffle(count, func(i, j int) { jobs[i], jobs[j] = jobs[j], jobs[i] })
	return jobs
}

// place deals out regions. Every job has one that outlasts the run.
func place(jobs []*job) []*job {
	choices := [][]string{{doomed, north}, {doomed, south}, {north}, {south, north}, {north, doomed, south}, nil}
	for i, j := range jobs {
		j.regions = choices[i%len(choices)]
	}
	return jobs
}

// trail is what a job's commands write if each has taken effect exactly once, in order.
func (j *job) trail() string { return j.mark + "-setup-first-last" }

func (j *job) file(base string) string {
	yaml := fmt.Sprintf(`
input: {mark: %s, mishap: "-%s", repository: shop, base_commit: "%s"}
setup:
  - {name: setup, run: printf $INPUT_MARK-setup >~/trail}
steps: [
  {name: first, run: printf -- -first >>~/trail; cat ~/trail >>trail; sleep 0.2},
  %s
  {name: last, run: 'printf -- -last | tee -a trail >>~/trail; sleep 0.2;
    echo "{\"trail\": \"$(cat ~/trail)\", \"mishap\": \"${INPUT_MISHAP#-}\"}" >$TRIPLANE_OUTPUT'}]
checks:
  - {name: whole, run: grep -qx %s trail}
agent_compute_contract:
  control_plane: {max_attempts: 100}
`, j.mark, j.mishap, base, j.middle, j.trail())
	if len(j.regions) > 0 {
		yaml += fmt.Sprintf("  execution_plane: {region: %s, failover_regions: [%s]}\n", j.regions[0], strings.Join(j.regions[1:], ", "))
	}
	if j.reviewed {
		yaml += "  evidence_plane: {promote_if: [required_tests_pass, reviewer_approves]}\n"
	}
	if j.action != "" {
		yaml += "promote: {action: " + j.action + "}\n"
	}
	if j.twin {
		// A key fixes the job's id, by which the audit tells this run's cgroups from another's.
		yaml += "idempotency_key: " + j.mark + "-" + events.NewID() + "\n"
	}
	return yaml
}
