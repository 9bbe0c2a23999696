//go:build tools

package bench

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/contract"
)

// BenchmarkTenfoldSteps runs a job of 100 steps and one of 1,000, the most that a job may have, until the receipt.
// Each step prints a line and changes a file, so it has a log and a checkpoint. The caller watches the status throughout.
func BenchmarkTenfoldSteps(b *testing.B) {
	w := harness.New(b)
	w.Patience = 10 * time.Minute
	server, api := w.Up(), w.Client()
	finish(b, api, trueJob())
	step := contract.Step{Run: contract.Command{Shell: "echo $TRIPLANE_STEP; echo $TRIPLANE_STEP > last"}}
	tenfold(b, 3, max(100 / *shrink, 1), func(c *bill) {
		c.charge("whole job", outlayOf(b, []int{server.PID()}, func() {
			status := finish(b, api, contract.Job{Steps: slices.Repeat([]contract.Step{step}, c.size)})
			require.Equal(b, 1, status.Diff.Files)
		}))
	})
}
