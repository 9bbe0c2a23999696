//go:build tools

package bench

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/triplane-run/triplane/e2e/harness"
)

// load is a contender that is run from several goroutines at once.
type load struct {
	name     string
	inFlight int
	// run is told which of the goroutines calls it.
	run func(worker int)
}

// compareRates keeps our load going for a minute. Each peer has half a minute before that, and half a minute once
// our server has stopped, so that none pays for what it leaves for later.
func compareRates(b *testing.B, server *harness.Process, ours load, peers ...load) {
	b.Helper()
	minute := time.Minute / time.Duration(*shrink)
	loads, rates := append([]load{ours}, peers...), make([][]float64, 1+len(peers))
	peersTurn := func() {
		for i, peer := range peers {
			rates[1+i] = append(rates[1+i], peer.sustain(b, minute/2)...)
			time.Sleep(rest)
		}
	}
	peersTurn()
	// Jobs are archived once a minute, when they are a minute old. After this the measured minute pays for that too.
	ours.sustain(b, 2*minute)
	rates[0] = ours.sustain(b, minute)
	server.Stop()
	peersTurn()

	b.ReportMetric(0, "ns/op")
	for i, l := range loads {
		b.ReportMetric(mean(rates[i]), l.name+"/s")
		b.Logf("%-16s mean %6.1f a second   p50 %6.1f   min %6.1f   max %6.1f   with %d in flight",
			l.name, mean(rates[i]), percentile(rates[i], 50), slices.Min(rates[i]), slices.Max(rates[i]), l.inFlight)
	}
	for i, peer := range peers {
		b.Logf("%s does %.2f times as many as %s", ours.name, mean(rates[0])/mean(rates[1+i]), peer.name)
	}
	b.ReportMetric(mean(rates[0])/mean(rates[1]), "ratio")
}

func mean(values []float64) (mean float64) {
	for _, value := range values {
		mean += value / float64(len(values))
	}
	return mean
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
