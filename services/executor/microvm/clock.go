//go:build linux && amd64

package microvm

import (
	"sync"
	"time"
)

// counter reads the processor's time stamp counter.
func counter() int64

// clockRate is how fast the counter runs, in kHz. Linux knows, and does not tell.
var clockRate = sync.OnceValue(func() int64 {
	began, from := readClocks()
	time.Sleep(20 * time.Millisecond)
	ended, to := readClocks()
	return int64(float64(to-from) / ended.Sub(began).Seconds() / 1000)
})

// readClocks returns the time and the counter at one moment: of several tries, the one that was least disturbed.
func readClocks() (now time.Time, count int64) {
	var least int64
	for try := range 20 {
		before, t, after := counter(), time.Now(), counter()
		if try == 0 || after-before < least {
			least, now, count = after-before, t, before
		}
	}
	return now, count
}
