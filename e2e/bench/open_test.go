//go:build tools

package bench

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// BenchmarkCommandRoundTrip times a command in an open job, from the client's call until it has the exit code and the
// output, beside the same command run here. The last case shows whether earlier commands slow it.
func BenchmarkCommandRoundTrip(b *testing.B) {
	w := harness.New(b)
	w.Up()
	api := w.Client()
	for _, c := range []struct {
		name, script, prints string
		sync                 bool
		earlier              int
	}{
		{name: "true", script: "true"},
		{name: "echo", script: "echo hello", prints: "hello\n"},
		{name: "true-sync", script: "true", sync: true},
		{name: "true-after-9000", script: "true", earlier: 9000},
	} {
		b.Run(c.name, func(b *testing.B) {
			job, err := api.Submit(b.Context(), contract.Job{Steps: []contract.Step{{Open: true}}})
			require.NoError(b, err)
			ours := contender{name: "triplane", run: func() {
				var out strings.Builder
				status, err := api.Exec(b.Context(), job.ID, "", events.Exec{Run: contract.Command{Shell: c.script}}, client.Streams{Stdout: &out, Sync: c.sync})
				require.NoError(b, err)
				require.Equal(b, events.Succeeded, status.State)
				require.Equal(b, c.prints, out.String())
			}}
			for range c.earlier {
				ours.run()
			}
			times := timeByTurns(500, ours, contender{name: "sh", run: func() {
				out, err := exec.Command("sh", "-c", c.script).Output()
				require.NoError(b, err)
				require.Equal(b, c.prints, string(out))
			}})
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(times[0].percentile(50), "triplane-p50-ms")
			b.ReportMetric(times[1].percentile(50), "sh-p50-ms")
			b.ReportMetric(times[0].percentile(50)-times[1].percentile(50), "extra-ms")
			b.Logf("triplane   %s\nsh         %s", times[0], times[1])

			_, err = api.Close(b.Context(), job.ID)
			require.NoError(b, err)
			require.Equal(b, events.Succeeded, w.Await(job.ID, harness.Final).State)
		})
	}
}
