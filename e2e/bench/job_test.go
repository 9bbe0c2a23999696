//go:build tools

package bench

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// BenchmarkWholeJob times a job that runs `true`, from its submission until its receipt is stored.
func BenchmarkWholeJob(b *testing.B) {
	contenders := func(b *testing.B) []contender {
		w := harness.New(b)
		w.Up()
		api := w.Client()
		return []contender{{name: "triplane", run: func() { finish(b, api, trueJob()) }}, runc(b, w, "true"), bubblewrap(b, w, "true")}
	}
	b.Run("back-to-back", func(b *testing.B) {
		all := contenders(b)
		report(b, all, timeInBursts(max(5 / *shrink, 1), 60, all...))
	})
	b.Run("100ms-gaps", func(b *testing.B) {
		all := contenders(b)
		for i := range all {
			all[i].reset = func() { time.Sleep(100 * time.Millisecond) }
		}
		report(b, all, timeInBursts(max(5 / *shrink, 1), 40, all...))
	})
}

// BenchmarkJobRate counts such jobs for a minute, with one in flight for each of the executor's slots.
func BenchmarkJobRate(b *testing.B) {
	w := harness.New(b)
	server := w.Up("--slots=8")
	var (
		clients    [8]*client.Client
		containers [4]contender
	)
	for i := range clients {
		clients[i] = w.Client()
	}
	for i := range containers {
		containers[i] = runc(b, harness.New(b), "true")
	}
	compareRates(b, server,
		load{name: "triplane", inFlight: len(clients), run: func(i int) { finish(b, clients[i], trueJob()) }},
		load{name: "runc", inFlight: len(containers), run: func(i int) { containers[i].run() }})
	require.Empty(b, w.Leaks())
}

// bubblewrap runs a command in new namespaces over the machine's system folders. It has no cgroup, filter or network.
func bubblewrap(b *testing.B, w *harness.World, argv ...string) contender {
	args := []string{"--unshare-all", "--die-with-parent", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"}
	for _, dir := range []string{"/usr", "/bin", "/lib", "/lib64"} {
		args = append(args, "--ro-bind-try", dir, dir)
	}
	args = append(args, argv...)
	return contender{name: "bubblewrap", run: func() {
		said, err := w.Program("bwrap", args...).CombinedOutput()
		require.NoError(b, err, "%s", said)
	}}
}

func trueJob() contract.Job {
	return contract.Job{Steps: []contract.Step{{Run: contract.Command{Args: []string{"true"}}}}}
}

// finish submits a job, and waits for its receipt.
func finish(b *testing.B, api *client.Client, job contract.Job) events.Status {
	ctx, cancel := context.WithTimeout(b.Context(), patience)
	defer cancel()
	status, err := api.Submit(ctx, job)
	require.NoError(b, err)
	status, err = api.Wait(ctx, status.ID)
	require.NoError(b, err)
	require.Equal(b, events.Succeeded, status.State, status.Message)
	require.NotEmpty(b, status.ReceiptDigest)
	return status
}
