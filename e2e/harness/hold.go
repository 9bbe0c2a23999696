package harness

import (
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
)

// Hold is a shell command that keeps a step where it is until Release, so that a test need not guess at timing.
const Hold = `(exec 2>/dev/null; sleep 900 || true)`

var holder = []string{"sleep", "900"}

// AwaitHold waits until count of the world's commands are at a Hold.
func (w *World) AwaitHold(count int) {
	w.t.Helper()
	w.Eventually("a step is held", func() bool { return len(w.held()) >= count })
}

// Release waits until a command is at a Hold, and lets all that are go on.
func (w *World) Release() {
	w.t.Helper()
	w.AwaitHold(1)
	for _, process := range w.held() {
		require.NoError(w.t, syscall.Kill(process.PID, syscall.SIGKILL))
	}
}

// KeepReleasing lets every Hold go on from now until the test ends, as when a step may be run again.
func (w *World) KeepReleasing() {
	var releasing sync.WaitGroup
	w.t.Cleanup(releasing.Wait)
	releasing.Go(func() {
		for ; w.t.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
			for _, process := range w.held() {
				_ = syscall.Kill(process.PID, syscall.SIGKILL) // it may have ended with its sandbox
			}
		}
	})
}

func (w *World) held() []Running {
	return slices.DeleteFunc(w.Running(), func(r Running) bool { return !slices.Equal(r.Args, holder) })
}
