//go:build tools

package bench

import (
	"sync"
	"testing"
	"time"
)

// load is a contender that is run from several goroutines at once.
type load struct {
	name     string
	inFlight int
	// run is told which of the goroutines calls it.
	run func(worker int)
}

// compareRates keeps each load going for a while, by turns, and returns the ratio of our median rate to the peer's.
func compareRates(b *testing.B, turns int, length time.Duration, ours, peer load) float64 {
	b.Helper()
	loads, rates := []load{ours, peer}, make([][]float64, 2)
	for range turns {
		for i, l := range loads {
			rates[i] = append(rates[i], l.sustain(b, length)...)
			time.Sleep(rest)
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, l := range loads {
		b.ReportMetric(percentile(rates[i], 50), l.name+"/s")
		b.Logf("%-12s p50 %7.1f a second   min %7.1f   max %7.1f   with %d in flight, over %d × %s",
			l.name, percentile(rates[i], 50), percentile(rates[i], 0), percentile(rates[i], 100), l.inFlight, turns, length)
	}
	ratio := percentile(rates[0], 50) / percentile(rates[1], 50)
	b.ReportMetric(ratio, "ratio")
	b.Logf("%s does %.2f times as many as %s", ours.name, ratio, peer.name)
	return ratio
}

// sustain returns the rate in each of up to six equal parts of its time. A part has at least five seconds,
// since runs that start together tend to end together.
func (l load) sustain(b *testing.B, length time.Duration) []float64 {
	var (
		workers sync.WaitGroup
		mu      sync.Mutex
		rates   = make([]float64, min(max(length/(5*time.Second), 1), 6))
		part    = length / time.Duration(len(rates))
		start   = time.Now()
	)
	for worker := range l.inFlight {
		workers.Go(func() {
			for began := time.Duration(0); began < length && !b.Failed(); {
				l.run(worker)
				ended := time.Since(start)
				mu.Lock()
				// A run counts in each part by the share of its time that lies there, so a slow peer loses nothing at the end.
				for i := range rates {
					from := time.Duration(i) * part
					if overlap := min(ended, from+part) - max(began, from); overlap > 0 {
						rates[i] += overlap.Seconds() / (ended - began).Seconds() / part.Seconds()
					}
				}
				mu.Unlock()
				began = ended
			}
		})
	}
	workers.Wait()
	if b.Failed() {
		b.FailNow()
	}
	return rates
}
