//go:build tools && linux && amd64

package microvm

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/fixture"
	"github.com/triplane-run/triplane/services/executor/local"
	"github.com/triplane-run/triplane/services/executor/microvm/kernel"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/sandbox/sandboxtest"
)

// kernelVariable names a prepared kernel, for the copies of this binary that the tests start.
const kernelVariable = "TRIPLANE_TEST_KERNEL"

func options() Options { return Options{Kernel: os.Getenv(kernelVariable)} }

// on leaves the end of a lease to the agent, however slow that is. The monitor's part has a test of its own.
func on(m *local.Machine) (sandbox.Driver, error) {
	h, err := newHypervisor(m, options())
	if err != nil {
		return nil, err
	}
	h.settings.Grace = time.Hour
	return m.Driver(h), nil
}

var subject = sandboxtest.Local(on)

func TestMain(m *testing.M) {
	Init()
	sandboxtest.Init(subject)
	playQEMU()
	given := options().Kernel
	m.Run()
	if given == "" {
		os.RemoveAll(options().Kernel)
	}
}

// prepare makes the kernel that all these tests share, where any user can read it.
func prepare(t testing.TB) {
	if options().Kernel != "" {
		return
	}
	source := kernel.Source{Paths: []string{fixture.KernelPackage(t)}}
	dir, err := os.MkdirTemp("/tmp", "triplane-test-")
	require.NoError(t, err)
	require.NoError(t, os.Setenv(kernelVariable, dir))
	require.NoError(t, os.Chmod(dir, 0o755))
	_, err = kernel.Prepare(t.Context(), dir, source)
	require.NoError(t, err)
}

func TestToolConformance(t *testing.T) {
	prepare(t)
	sandboxtest.Run(t, subject)
}

func BenchmarkBox(b *testing.B) {
	prepare(b)
	sandboxtest.Benchmark(b, subject)
}
