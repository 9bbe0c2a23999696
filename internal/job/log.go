package job

import "sync"

// spare guards the room behind the end of every log.
var spare sync.Mutex

// extend returns a log with one more entry, and leaves every other log as it was. The first entry to follow a log
// takes the room behind it, so only a second, different one costs a copy.
func extend[T any](log []*T, e *T) []*T {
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
