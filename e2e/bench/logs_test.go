//go:build tools

package bench

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// BenchmarkTenfoldLogs runs a job that prints 25 MiB and one that prints 250, which a caller follows live, until the
// receipt. Then it reads the log back from the evidence.
func BenchmarkTenfoldLogs(b *testing.B) {
	w := harness.New(b)
	server, api := w.Up(), w.Client()
	finish(b, api, trueJob())
	tenfold(b, 3, max(25 / *shrink, 1), func(c *bill) {
		job := contract.Job{Contract: &contract.Contract{}, Steps: []contract.Step{{Name: "print", Run: contract.Command{
			Shell: fmt.Sprintf(`yes "ok   example.test/shop/cart 0.012s coverage: 81.4%% of statements in $TRIPLANE_JOB" | head -c %d`, c.size*mib),
		}}}}
		job.Contract.Execution.Limits.LogSize = contract.GiB
		var id string
		read := func() {
			var got byteCount
			require.NoError(b, api.Log(b.Context(), id, client.Log{Step: "print", Stream: "stdout", Follow: true}, &got))
			require.EqualValues(b, c.size*mib, got)
		}
		c.charge("whole job", outlayOf(b, []int{server.PID()}, func() {
			status, err := api.Submit(b.Context(), job)
			require.NoError(b, err)
			id = status.ID
			read()
			require.Equal(b, events.Succeeded, w.Await(id, harness.Final).State)
		}))
		c.charge("read back", outlayOf(b, []int{server.PID()}, read))
	})
}

// byteCount is a writer that only counts.
type byteCount int

func (n *byteCount) Write(p []byte) (int, error) {
	*n += byteCount(len(p))
	return len(p), nil
}
