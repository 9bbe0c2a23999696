//go:build linux && amd64

package inside

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/local/cgroup"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// A command's own code counts against its memory, and the kernel can always drop that and read it again. So a
// command that has used up all the rest is never killed: it stalls for good, on every few instructions.

// thrashing tells that from a command that is only close to its limit.
type thrashing struct {
	// scant is a cache too small to be by choice.
	scant   int64
	reread  int64
	strikes int
}

// observe takes a reading of the cache, and reports whether the command should be ended: for some readings,
// it has read again all of the little that it can hold.
func (t *thrashing) observe(held, reread int64) bool {
	const patience = 4
	if held < t.scant && reread-t.reread > held {
		t.strikes++
	} else {
		t.strikes = max(t.strikes-1, 0)
	}
	t.reread = reread
	return t.strikes >= patience
}

// endThrashing kills a command that thrashes, and counts that as running out of memory. It stops when the
// function that it returns is called, in place of finish.
func endThrashing(group *cgroup.Group, limit int64, finish func(*sandbox.Result)) func(*sandbox.Result) {
	stopped, killed := make(chan struct{}), make(chan bool)
	go func() {
		t, did := thrashing{scant: min(limit/8, 32<<20)}, false
		for ticks := time.Tick(500 * time.Millisecond); ; {
			select {
			case <-stopped:
				killed <- did
				return
			case <-ticks:
				if t.observe(group.Cache()) {
					did = unix.Kill(-1, unix.SIGKILL) == nil || did
				}
			}
		}
	}()
	return func(result *sandbox.Result) {
		close(stopped)
		result.OutOfMemory = <-killed || result.OutOfMemory
		finish(result)
	}
}
