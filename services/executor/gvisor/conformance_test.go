//go:build tools && linux && (amd64 || arm64)

package gvisor_test

import (
	"os"
	"testing"

	"github.com/triplane-run/triplane/services/executor/gvisor"
	"github.com/triplane-run/triplane/services/executor/local"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/sandbox/sandboxtest"
)

func on(m *local.Machine) (sandbox.Driver, error) { return gvisor.New(m, gvisor.Options{}) }

var subject = sandboxtest.Local(on)

func TestMain(m *testing.M) {
	gvisor.Init()
	sandboxtest.Init(subject)
	os.Exit(m.Run())
}

func TestToolConformance(t *testing.T) {
	sandboxtest.Run(t, subject)
	sandboxtest.Unprivileged(t, "^TestToolConformance$")
}

func BenchmarkBox(b *testing.B) { sandboxtest.Benchmark(b, subject) }
