package host

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
)

// shedMemory gives back what a busy spell took, once it is over. Left to itself, Go takes minutes to begin.
func shedMemory(ctx context.Context) {
	var spell busySpell
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	for bus.Pause(ctx, 5*time.Second) {
		if metrics.Read(allocated); spell.ended(allocated[0].Value.Uint64()) {
			runtime.GC() // pools keep their buffers through one collection
			debug.FreeOSMemory()
		}
	}
}

// busySpell has how many bytes the process had allocated when the spell began, and at the last look.
type busySpell struct{ began, last uint64 }

// ended takes the count at one more look. It reports true once for each spell.
func (s *busySpell) ended(allocated uint64) bool {
	const busy, quiet = 32 << 20, 2 << 20
	over := allocated-s.last < quiet && allocated-s.began > busy
	if s.last = allocated; over {
		s.began = allocated
	}
	return over
}
