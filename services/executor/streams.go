package executor

import (
	"sync"

	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/spool"
)

// streams holds the live output of an assignment's commands. A reader may ask for one before it starts.
type streams struct {
	dir   string
	limit contract.Size

	mu     sync.Mutex
	spools map[streamKey]*spool.Spool
	closed bool
}

type streamKey struct {
	name, stream string
	try          int
}

func (s *streams) get(name string, try int, stream string) *spool.Spool {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := streamKey{name: name, stream: stream, try: try}
	if s.spools[key] == nil {
		s.spools[key] = spool.New(s.dir, s.limit)
		if s.closed {
			s.spools[key].Discard()
		}
	}
	return s.spools[key]
}

// discard drops a command's output, once the log says where it is stored.
func (s *streams) discard(name string, try int) {
	s.get(name, try, "stdout").Discard()
	s.get(name, try, "stderr").Discard()
	s.get(name, try, work.PullStream).Discard()
}

func (s *streams) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, sp := range s.spools {
		sp.Discard()
	}
}
