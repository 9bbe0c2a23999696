//go:build linux && amd64

package inside

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyLastingThrashingEndsACommand(t *testing.T) {
	for name, c := range map[string]struct {
		held  int64
		rates []int64
		ended bool
	}{
		"it rereads all of a scant cache": {10, []int64{50}, true},
		"it does so most of the time":     {10, []int64{50, 50, 0}, true},
		"it does so now and then":         {10, []int64{50, 0}, false},
		"it sits at its limit":            {10, []int64{0}, false},
		"it rereads a little":             {10, []int64{5}, false},
		"it streams through a real cache": {1000, []int64{5000}, false},
	} {
		watch, reread, ended := thrashing{scant: 100}, int64(0), false
		for i := range 100 {
			reread += c.rates[i%len(c.rates)]
			ended = watch.observe(c.held, reread) || ended
		}
		assert.Equal(t, c.ended, ended, name)
	}
}
