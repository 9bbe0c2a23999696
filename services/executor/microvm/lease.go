//go:build linux && amd64

package microvm

import (
	"encoding/binary"
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// The agent has the lease too, and kills the commands when it ends. The monitor's copy is for a guest whose
// kernel no longer obeys.

// shareLease writes what is left of a lease to a pipe, until stop is called.
func shareLease(heldUntil func() time.Time) (pipe *os.File, stop func(), err error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	stopped := make(chan struct{})
	var writing sync.WaitGroup
	writing.Go(func() {
		for binary.Write(w, binary.NativeEndian, max(time.Until(heldUntil()), 0)) == nil {
			select {
			case <-stopped:
				return
			case <-time.After(500 * time.Millisecond):
			}
		}
	})
	return r, func() {
		close(stopped)
		w.Close()
		writing.Wait()
	}, nil
}

// watchLease returns when the executor is gone, or its lease has been over for as long as grace.
func watchLease(pipe *os.File, grace time.Duration) error {
	fd := pipe.Fd()
	for end := time.Now().Add(grace); time.Now().Before(end); {
		// A day at a time fits poll's argument.
		wait := min(time.Until(end), 24*time.Hour).Milliseconds() + 1
		if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(max(wait, 0))); n <= 0 {
			continue
		}
		var left time.Duration
		if err := binary.Read(pipe, binary.NativeEndian, &left); err != nil {
			return errors.New("the executor is gone")
		}
		if left > 0 {
			end = time.Now().Add(left).Add(grace)
		} else if soon := time.Now().Add(grace); soon.Before(end) {
			end = soon
		}
	}
	return errors.New("the VM outlived the executor's lease")
}
