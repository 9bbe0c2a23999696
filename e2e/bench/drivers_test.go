//go:build tools

package bench

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/fixture"
	"github.com/triplane-run/triplane/pkg/contract"
)

// BenchmarkEachDriver is BenchmarkWholeJob under each class of isolation.
func BenchmarkEachDriver(b *testing.B) {
	w := harness.New(b)
	w.Run("microvm", "prepare", fixture.KernelPackage(b)).OK()
	w.Up()
	for _, on := range []struct {
		class  contract.Isolation
		rounds int
	}{{contract.Namespace, 50}, {contract.GVisor, 20}, {contract.MicroVM, 10}} {
		b.Run(string(on.class), func(b *testing.B) {
			job, api := trueJob(), w.Client()
			job.Contract = &contract.Contract{Execution: contract.ExecutionPlane{Isolation: on.class}}
			first := finish(b, api, job) // which also warms up
			require.Equal(b, on.class, first.Isolation)
			var times samples
			for range on.rounds {
				start := time.Now()
				finish(b, api, job)
				times = append(times, time.Since(start))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(times.percentile(50), "p50-ms")
			b.Logf("%s on %s: %s", first.Driver, first.Runtime, times)
		})
	}
}

// BenchmarkStartWithDrivers times `up` until it is ready, with the drivers that the machine has and with native alone.
// A data directory's first start asks each program for its version, and later ones remember it.
func BenchmarkStartWithDrivers(b *testing.B) {
	kernel := harness.New(b)
	kernel.Run("microvm", "prepare", fixture.KernelPackage(b), "--out", "kernel").OK()
	prepared := "drivers: {microvm: {kernel: " + kernel.Path("kernel") + "}}"
	for _, c := range []struct {
		name, config string
		first        bool
	}{{"later", prepared, false}, {"first-without-a-kernel", "drivers: {}", true}, {"first", prepared, true}} {
		b.Run(c.name, func(b *testing.B) {
			starter := func(name, config string) contender {
				w := harness.New(b)
				w.Configure(config)
				var up *harness.Process
				return contender{name: name, run: func() { up = w.Up() }, reset: func() {
					if up != nil {
						up.Stop().Exits(0)
					}
					if c.first {
						require.NoError(b, os.RemoveAll(w.Data))
					}
				}}
			}
			compare(b, 30, starter("all", c.config), starter("native", "pools: {default: {region: local, driver: native}}"))
		})
	}
}
