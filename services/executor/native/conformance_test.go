//go:build linux && (amd64 || arm64)

package native_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/services/executor/local"
	"github.com/triplane-run/triplane/services/executor/native"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/sandbox/sandboxtest"
)

func on(m *local.Machine) (sandbox.Driver, error) { return native.New(m), nil }

var subject = sandboxtest.Local(on)

func TestMain(m *testing.M) {
	native.Init()
	sandboxtest.Init(subject)
	os.Exit(m.Run())
}

func TestConformance(t *testing.T) {
	sandboxtest.Run(t, subject)
	sandboxtest.Unprivileged(t, "^Test(Conformance|Image.*|Guest.*)$")
}

func BenchmarkBox(b *testing.B) { sandboxtest.Benchmark(b, subject) }

func BenchmarkOpen(b *testing.B) {
	dir := b.TempDir()
	for b.Loop() {
		_, err := subject.Open(dir)
		require.NoError(b, err)
	}
}
