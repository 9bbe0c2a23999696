//go:build tools

package bench

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// bill has what one size of something cost, item by item, over some rounds.
type bill struct {
	b    *testing.B
	size int
	// items keeps the order in which they were first added.
	items   []string
	figures map[string][]float64
}

func newBill(b *testing.B, size int) *bill {
	return &bill{b: b, size: size, figures: map[string][]float64{}}
}

// add records one figure. The item's name ends with its unit.
func (c *bill) add(item string, figure float64) {
	if !slices.Contains(c.items, item) {
		c.items = append(c.items, item)
	}
	c.figures[item] = append(c.figures[item], figure)
}

// outlay is the time that something took by the clock, and on the CPU.
type outlay struct{ wall, cpu time.Duration }

// outlayOf runs do. The CPU time is that of some servers, and of the children that they have waited for.
func outlayOf(b *testing.B, servers []int, do func()) outlay {
	used := func() (total time.Duration) {
		const tick = 10 * time.Millisecond
		for _, pid := range servers {
			stat, err := process(b, pid).Stat()
			require.NoError(b, err)
			total += time.Duration(stat.CUTime+stat.CSTime) * tick
		}
		return total + cpuTime(b, servers...)
	}
	before, start := used(), time.Now()
	do()
	return outlay{time.Since(start), used() - before}
}

func (c *bill) charge(what string, o outlay) {
	c.add(what+" s", o.wall.Seconds())
	c.add(what+" CPU s", o.cpu.Seconds())
}

// tenfold measures a size and ten times that size by turns, and compares them.
func tenfold(b *testing.B, rounds, size int, measure func(*bill)) {
	small, large := newBill(b, size), newBill(b, 10*size)
	for range rounds {
		measure(small)
		measure(large)
	}
	compareBills(b, small, large)
}

// compareBills prints each item's medians, with the least and the most, and their ratio.
func compareBills(b *testing.B, small, large *bill) {
	b.ReportMetric(0, "ns/op")
	spread := func(figures []float64) string {
		return fmt.Sprintf("%9.3f %-20s", percentile(figures, 50), fmt.Sprintf("(%.3f to %.3f)", slices.Min(figures), slices.Max(figures)))
	}
	table := fmt.Sprintf("\n%-36s %9d %20s %9d %20s ratio", "", small.size, "", large.size, "")
	for _, item := range small.items {
		ratio := percentile(large.figures[item], 50) / percentile(small.figures[item], 50)
		table += fmt.Sprintf("\n%-36s %s %s %5.2f", item, spread(small.figures[item]), spread(large.figures[item]), ratio)
		b.ReportMetric(ratio, strings.ReplaceAll(item, " ", "-")+"-ratio")
	}
	b.Log(table)
}

// submitters is how many callers send a backlog at once.
const submitters = 16

// atOnce calls do with each number below n, from that many goroutines.
func atOnce(b *testing.B, n int, do func(i int)) {
	var callers sync.WaitGroup
	for first := range submitters {
		callers.Go(func() {
			for i := first; i < n && !b.Failed(); i += submitters {
				do(i)
			}
		})
	}
	if callers.Wait(); b.Failed() {
		b.FailNow()
	}
}
