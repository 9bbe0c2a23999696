//go:build tools

package limits

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
)

// step is a job of one script. Each of plane is a field of its execution_plane.
func step(script string, plane ...string) string {
	return fmt.Sprintf("steps: [{name: main, run: %q}]\nagent_compute_contract: {execution_plane: {%s}}\n", script, strings.Join(plane, ", "))
}

func TestToolWhatAGuestWritesIsBounded(t *testing.T) {
	c := newCapped(t)
	c.up()
	const small = "resources: {disk: 4MiB}"
	// No one path is too long for the kernel, until the two halves are joined.
	const deep = `p=$(printf '%0200d/' $(seq 15)); mkdir -p a/$p b/$p; mv b a/$p`
	c.fails(step("truncate -s 1T hole"), events.ReasonOutOfDisk, "apparent size")
	c.fails(step("head -c 1M /dev/zero >a; for i in 1 2 3 4; do ln a $i; done", small), events.ReasonOutOfDisk, "apparent size")
	c.fails(step("seq 2000 | xargs touch 2>/dev/null", small), events.ReasonOutOfDisk, "4MiB")
	c.fails(step(deep), events.ReasonOutOfDisk, "too long or too deep")
	c.fails(step("seq 300000 >text", "limits: {diff_size: 1MiB}"), "diff_too_large", "limit of 1MiB")
	c.fails(step("truncate -s 2M /workspace/hole", "limits: {artifact_size: 1MiB}")+"artifacts: [hole]", "artifacts_too_large", "limit of 1MiB")
}

func TestToolWhatAGuestSaysIsBounded(t *testing.T) {
	c := newCapped(t)
	c.up()
	c.fails(step("truncate -s 1T $TRIPLANE_OUTPUT"), events.ReasonInvalidOutput, "larger than 256KiB")
	c.fails(step("for c in [ ]; do head -c 100K /dev/zero | tr '\\0' $c; done >$TRIPLANE_OUTPUT"), events.ReasonInvalidOutput, "not one JSON document")

	risks := func(job string) (said string) {
		status := c.RunJob(job)
		require.Equal(t, events.Succeeded, status.State, status.Message)
		for _, risk := range c.Evidence(status.ID).Run.Risks {
			said += risk.Code + ": " + risk.Message + "\n"
		}
		return said
	}
	said := risks(step("truncate -s 1T $TRIPLANE_TRACE $TRIPLANE_RISKS; head -c 400M /dev/zero", "limits: {log_size: 1MiB}"))
	assert.Regexp(t, "trace_unread: .* larger than 32MiB", said)
	assert.Contains(t, said, "risks that could not be read: it is larger than 1MiB")
	assert.Contains(t, said, "output_cut")
	assert.Regexp(t, "trace_unread: .* more than 250000 lines", risks(step("yes 1 | head -c 16M >$TRIPLANE_TRACE")))
	assert.Regexp(t, "trace_unread: .* escaped", risks(step("truncate -s 32M $TRIPLANE_TRACE")))
}
