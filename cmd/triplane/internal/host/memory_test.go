package host

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMemoryIsShedOnceAfterEachBusySpell(t *testing.T) {
	var (
		spell busySpell
		ends  []int
	)
	for look, mebibytes := range []uint64{5, 5, 100, 200, 201, 201, 210, 210, 300, 300} {
		if spell.ended(mebibytes << 20) {
			ends = append(ends, look)
		}
	}
	assert.Equal(t, []int{4, 9}, ends)
}
