//go:build tools && linux && (amd64 || arm64)

package gvisor_test

import (
	"testing"

	"github.com/triplane-run/triplane/services/executor/sandbox/sandboxtest"
)

func TestToolConformance(t *testing.T) {
	sandboxtest.Run(t, subject)
	// The native driver, which shares the jail, repeats every group as an ordinary user.
	sandboxtest.Unprivileged(t, "^TestToolConformance$/^(isolation|images|limits|rules|crashes)$")
}

func BenchmarkBox(b *testing.B) { sandboxtest.Benchmark(b, subject) }
