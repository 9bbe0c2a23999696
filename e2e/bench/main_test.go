//go:build tools

// Package bench measures the built binary beside its peers. Each benchmark takes its own samples, so run
// them with -benchtime 1x, as `make bench` does.
package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/triplane-run/triplane/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// contender is one way of doing what is measured.
type contender struct {
	// name has no spaces, since it becomes part of a metric's unit.
	name string
	run  func()
	// reset, if it is set, comes before each run and is not timed.
	reset func()
}

// compare times ours and a peer by turns, so that a busy spell on the machine slows both. It returns the
// ratio of their medians.
func compare(b *testing.B, rounds int, ours, peer contender) float64 {
	b.Helper()
	contenders := []contender{ours, peer}
	times := timeByTurns(rounds, contenders...)

	b.ReportMetric(0, "ns/op") // hides a figure that would be the sum of everything
	for i, c := range contenders {
		b.ReportMetric(times[i].percentile(50), c.name+"-p50-ms")
		b.Logf("%-10s %s", c.name, times[i])
	}
	ratio := times[0].percentile(50) / times[1].percentile(50)
	b.ReportMetric(ratio, "ratio")
	b.Logf("%s takes %.2f times as long as %s, at the p50 of %d rounds", ours.name, ratio, peer.name, rounds)
	return ratio
}

func timeByTurns(rounds int, contenders ...contender) []samples {
	const warmUp = 10
	times := make([]samples, len(contenders))
	for round := range warmUp + rounds {
		for i, c := range contenders {
			if c.reset != nil {
				c.reset()
			}
			start := time.Now()
			c.run()
			if round >= warmUp {
				times[i] = append(times[i], time.Since(start))
			}
		}
	}
	return times
}

type samples []time.Duration

// percentile is in milliseconds.
func (s samples) percentile(p int) float64 {
	return slices.Sorted(slices.Values(s))[(len(s)-1)*p/100].Seconds() * 1000
}

func (s samples) String() string {
	return fmt.Sprintf("p50 %6.1f ms   p10 %6.1f   p90 %6.1f   max %6.1f", s.percentile(50), s.percentile(10), s.percentile(90), s.percentile(100))
}
