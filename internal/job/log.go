package job

import (
	"sync"

	"github.com/triplane-run/triplane/pkg/events"
)

// spare guards the room behind the end of every log.
var spare sync.Mutex

// extend returns a log with one more entry, and leaves every other log as it was. The first entry to follow a log
// takes the room behind it, so only a second, different one costs a copy.
func extend(log []*events.Entry, e *events.Entry) []*events.Entry {
	spare.Lock()
	defer spare.Unlock()
	n := len(log)
	if n < cap(log) {
		switch longer := log[:n+1]; longer[n] {
		case nil:
			longer[n] = e
			return longer
		case e:
			return longer
		}
	}
	return append(log[:n:n], e)
}
