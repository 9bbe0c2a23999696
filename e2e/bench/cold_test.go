//go:build tools && linux

package bench

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
)

// BenchmarkColdRun times the whole of `triplane run -- true` when no server is running: in a data directory
// that has been used, and in one that does not exist yet.
func BenchmarkColdRun(b *testing.B) {
	used, fresh := harness.New(b), harness.New(b)
	contenders := []contender{
		program(b, used, "used", used.Binary, "run", "--", "true"),
		program(b, fresh, "new", fresh.Binary, "run", "--", "true"),
		srt(b),
		docker(b),
	}
	for i := range contenders {
		// The server that a command leaves behind would help the next one, and take time from a peer.
		contenders[i].reset = func() {
			stopBackground(used)
			stopBackground(fresh)
			require.NoError(b, os.RemoveAll(fresh.Data))
			time.Sleep(rest / 2)
		}
	}
	times := timeByTurns(max(30 / *shrink, 3), contenders...)

	b.ReportMetric(0, "ns/op")
	for i, c := range contenders {
		b.ReportMetric(times[i].percentile(50), c.name+"-p50-ms")
		b.Logf("%-12s %s", c.name, times[i])
	}
	faster := min(times[2].percentile(50), times[3].percentile(50))
	for i, c := range contenders[:2] {
		ratio := times[i].percentile(50) / faster
		b.ReportMetric(ratio, c.name+"-ratio")
		b.Logf("in a %s data directory, triplane takes %.2f times as long as the faster peer, at the p50 of %d runs", c.name, ratio, len(times[i]))
	}
}

// stopBackground returns once no process of the world is left.
func stopBackground(w *harness.World) {
	for _, server := range w.Background() {
		_ = syscall.Kill(server.PID, syscall.SIGTERM) // it may have ended
	}
	w.Eventually("nothing is running", func() bool { return len(w.Running()) == 0 })
}

// srt is Anthropic's sandbox runtime with its default settings, in an empty folder, so that it has no files to search.
func srt(b *testing.B) contender {
	b.Helper()
	w := harness.New(b)
	b.Logf("srt on Node %s", strings.TrimSpace(w.Sh(".", "node --version")))
	return program(b, w, "srt", "srt", "true")
}

// program is a contender that runs a command, which must succeed.
func program(b *testing.B, w *harness.World, name, path string, args ...string) contender {
	return contender{name: name, run: func() {
		said, err := w.Program(path, args...).CombinedOutput()
		require.NoError(b, err, "%s: %s", name, said)
	}}
}
