package gateway

import (
	"net"
	"sync/atomic"
	"time"
)

// longestLull is how long a batch has to gather, and so the most that the end of a burst is delayed.
const longestLull = time.Millisecond

// surge has the kernel wake a socket's reader once for each batch, and not for each packet, for as long as
// whole batches keep coming. The waking costs more than the bytes do, and the sender pays for it too.
type surge struct {
	conn net.Conn
	on   atomic.Bool
	lull *time.Timer
}

// found is told how many bytes the reader found waiting.
func (s *surge) found(bytes int) {
	if bytes < batch {
		return
	}
	if !s.on.Swap(true) {
		wakeAt(s.conn, batch)
	}
	// The timer is set last, so that an end follows every start.
	if s.lull == nil {
		s.lull = time.AfterFunc(longestLull, s.end)
	} else {
		s.lull.Reset(longestLull)
	}
}

func (s *surge) end() {
	wakeAt(s.conn, 1)
	s.on.Store(false)
}
