//go:build linux && (amd64 || arm64)

package native_test

import (
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/sandbox/sandboxtest"
)

// BenchmarkBare is what BenchmarkBox/start does, with no box.
func BenchmarkBare(b *testing.B) {
	for b.Loop() {
		_, err := exec.Command("sh", "-c", "true").CombinedOutput()
		require.NoError(b, err)
	}
}

// BenchmarkLiveChanges changes one of 50,000 files that hold 1 GiB, and lists the changes.
func BenchmarkLiveChanges(b *testing.B) {
	driver, err := subject.Open(b.TempDir())
	require.NoError(b, err)
	spec := sandboxtest.NewSpec(driver, largeWorkspace)
	spec.Open, spec.Resources.Disk = true, 2*contract.GiB
	box, err := driver.Create(b.Context(), spec)
	require.NoError(b, err)
	defer func() { require.NoError(b, box.Destroy(b.Context())) }()
	var changes bytes.Buffer
	for b.Loop() {
		p, err := box.Start(b.Context(), sandbox.Command{Argv: []string{"sh", "-c", "echo >>0/0"}, Dir: sandbox.Workspace})
		require.NoError(b, err)
		_, err = p.Wait()
		require.NoError(b, err)
		changes.Reset()
		require.NoError(b, box.Changes(b.Context(), &changes))
	}
	b.ReportMetric(float64(changes.Len()), "layer-bytes")
}

func largeWorkspace() (io.ReadCloser, error) {
	const files = 50_000
	r, w := io.Pipe()
	go func() {
		out, content := layer.NewWriter(w), make([]byte, contract.GiB/files)
		for i := range files {
			e := layer.Entry{Path: fmt.Sprint(sandbox.Workspace, "/", i/100, "/", i), Kind: layer.File, Mode: 0o644, Size: int64(len(content))}
			if out.Add(e, bytes.NewReader(content)) != nil {
				return // the reader has gone
			}
		}
		w.CloseWithError(out.Close())
	}()
	return r, nil
}
