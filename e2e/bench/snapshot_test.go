//go:build tools

package bench

import (
	"io/fs"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/contract"
)

// BenchmarkSecondSnapshot weighs, on disk, what a change to one file adds to a workspace of 1 GiB in 50,000 files.
func BenchmarkSecondSnapshot(b *testing.B) {
	const files, workspace = 50_000, 1 << 30
	w := harness.New(b)
	w.Patience = 15 * time.Minute
	w.Up()
	run := func(script string) (stored int64, took time.Duration) {
		job := contract.Job{
			Contract: &contract.Contract{Execution: contract.ExecutionPlane{Persistent: true}},
			Sandbox: &contract.Sandbox{Key: "large", OnCreate: &contract.Hooks{{Run: contract.Command{
				Shell: "head -c 1073750000 /dev/urandom | split -b 21475 -a 5 -d - file",
			}}}},
			Steps: []contract.Step{{Run: contract.Command{Shell: script}}},
		}
		before, start := weigh(b, w), time.Now()
		finish(b, w.Client(), job)
		return weigh(b, w) - before, time.Since(start)
	}
	first, created := run("test $(ls | wc -l) = 50000")
	second, resumed := run("test $(ls | wc -l) = 50000 && echo changed >>file00007")
	require.Greater(b, first, int64(workspace))

	share := 100 * float64(second) / workspace
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(second), "second-bytes")
	b.ReportMetric(share, "second-%")
	b.Logf("%d files: the first job stored %d bytes in %s, and the second %d (%.4f%%) in %s",
		files, first, created.Round(time.Millisecond), second, share, resumed.Round(time.Millisecond))
	require.Less(b, share, 1.0)
}

// weigh sums the files in the blob store. A job that has ended has none of its own there.
func weigh(b *testing.B, w *harness.World) (size int64) {
	root := filepath.Join(w.Data, "blobs")
	require.NoError(b, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil && path == root {
			return nil // nothing is stored yet
		}
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			size += info.Size()
		}
		return err
	}))
	return size
}
