//go:build tools && linux && (amd64 || arm64)

package gvisor_test

import (
	"testing"

	"github.com/triplane-run/triplane/services/executor/sandbox/sandboxtest"
)

func TestToolConformance(t *testing.T) {
	sandboxtest.Run(t, subject)
	sandboxtest.Unprivileged(t, "^TestToolConformance$")
}

func BenchmarkBox(b *testing.B) { sandboxtest.Benchmark(b, subject) }
