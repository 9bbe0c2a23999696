//go:build tools

package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// contender is one way of doing what is measured.
type contender struct {
	// name has no spaces, since it becomes part of a metric's unit.
	name string
	run  func()
	// reset, if it is set, comes before each run and is not timed.
	reset func()
}

// compare times ours and its peers by turns, so that a busy spell on the machine slows them all. It returns
// the ratio of our median to the first peer's.
func compare(b *testing.B, rounds int, contenders ...contender) float64 {
	b.Helper()
	return report(b, contenders, timeByTurns(rounds, contenders...))
}

// report prints each contender's times, and the ratio of the first one's median to each other's. It returns the first ratio.
func report(b *testing.B, contenders []contender, times []samples) float64 {
	b.Helper()
	b.ReportMetric(0, "ns/op") // hides a figure that would be the sum of everything
	for i, c := range contenders {
		b.ReportMetric(times[i].percentile(50), c.name+"-p50-ms")
		b.Logf("%-12s %s", c.name, times[i])
	}
	ratio := func(i int) float64 { return times[0].percentile(50) / times[i].percentile(50) }
	for i := 1; i < len(contenders); i++ {
		b.Logf("%s takes %.2f times as long as %s, at the p50 of %d runs", contenders[0].name, ratio(i), contenders[i].name, len(times[i]))
	}
	b.ReportMetric(ratio(1), "ratio")
	return ratio(1)
}

// timeByTurns runs each contender once a round, after some rounds that warm them up.
func timeByTurns(rounds int, contenders ...contender) []samples {
	warmUp := min(10, (rounds+4)/5)
	times := make([]samples, len(contenders))
	for round := range warmUp + rounds {
		for i, c := range contenders {
			if took := c.time(); round >= warmUp {
				times[i] = append(times[i], took)
			}
		}
	}
	return times
}

// timeInBursts gives each contender turns of many runs. With one run a turn, whatever it
// leaves for later would be done in its peer's time, and would count against the peer.
func timeInBursts(turns, runs int, contenders ...contender) []samples {
	times := make([]samples, len(contenders))
	for range turns {
		for i, c := range contenders {
			// These use up anything that was prepared while the contender rested.
			for range 5 {
				c.time()
			}
			for range runs {
				times[i] = append(times[i], c.time())
			}
			time.Sleep(rest)
			if i == 0 {
				time.Sleep(lastTimer)
			}
		}
	}
	return times
}

// lastTimer is how long after a job its timer may still fire.
const lastTimer = 4 * time.Second

// rest comes between turns, for the kernel to finish removing namespaces and cgroups.
const rest = 200 * time.Millisecond

func (c contender) time() time.Duration {
	if c.reset != nil {
		c.reset()
	}
	start := time.Now()
	c.run()
	return time.Since(start)
}

type samples []time.Duration

// percentile is in milliseconds.
func (s samples) percentile(p int) float64 { return percentile(s, p).Seconds() * 1000 }

func percentile[T time.Duration | float64](values []T, p int) T {
	return slices.Sorted(slices.Values(values))[(len(values)-1)*p/100]
}

func (s samples) String() string {
	return fmt.Sprintf("p50 %6.1f ms   p10 %6.1f   p90 %6.1f   p99 %6.1f   max %6.1f",
		s.percentile(50), s.percentile(10), s.percentile(90), s.percentile(99), s.percentile(100))
}
