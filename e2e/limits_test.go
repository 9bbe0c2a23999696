package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// Each hog is bounded, in case its limit should not hold.
const (
	memoryHog  = "head -c 200M /dev/zero | tail -n 1 >/dev/null"
	processHog = "for i in $(seq 40); do sleep 300 & done"
	diskHog    = "head -c 20M /dev/zero >/tmp/large"
)

func withResources(resources, script string) string {
	return fmt.Sprintf("steps: [{name: main, run: %q}]\nagent_compute_contract: {execution_plane: {resources: {%s}}}\n", script, resources)
}

func TestALimitIsEnforcedOrRefused(t *testing.T) {
	t.Parallel()
	harness.EachUser(t, func(t *testing.T, w *harness.World) {
		requireEnded(t, w.RunJob(withResources("disk: 8MiB", diskHog)), events.Failed, events.ReasonOutOfDisk)

		delegated := limitsHold(w)
		for reason, job := range map[events.Reason]string{
			events.ReasonOutOfMemory:    withResources("memory: 32MiB", memoryHog),
			events.ReasonOutOfProcesses: withResources("processes: 10", processHog),
		} {
			if delegated {
				requireEnded(t, w.RunJob(job), events.Failed, reason)
				continue
			}
			w.Write("job.yaml", job)
			assert.Regexp(t, `job.yaml:2: .*resources\.\w+: cannot be enforced here: .*cgroup`, w.Run("run", "job.yaml").Exits(2).Stderr)
		}
	})
}

func TestAJobOnDefaultsStatesTheGap(t *testing.T) {
	t.Parallel()
	harness.EachUser(t, func(t *testing.T, w *harness.World) {
		run := w.Run("run", "--json", "--", "true").Exits(0)
		evidence := w.Evidence(statusOf(run).ID)
		attempt := evidence.Run.Attempts[0]
		if limitsHold(w) {
			require.Equal(t, os.Getuid(), w.UID, "nobody delegates a cgroup to this user")
			assert.Empty(t, run.Stderr)
			assert.Empty(t, attempt.Gaps)
			assert.Positive(t, attempt.Resources.Memory)
			assert.NotContains(t, evidence.Risks(), "unenforced_limit")
			return
		}
		require.NotEmpty(t, attempt.Gaps)
		assert.Contains(t, attempt.Gaps[0], "no limit on")
		assert.Contains(t, run.Stderr, attempt.Gaps[0])
		assert.Contains(t, evidence.Risks(), "unenforced_limit")
	})
}
