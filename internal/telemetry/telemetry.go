// Package telemetry is what operators watch: Prometheus metrics, and one OpenTelemetry trace for each job.
// Each is off, and costs nothing, until the process starts it.
package telemetry

import (
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/events"
)

// Logged takes note of the entry that this process has just added to a job's log. Only one scheduler
// wins each append, so sums over all schedulers count each thing once.
func Logged(j job.Job) {
	if m := meters.Load(); m != nil {
		m.logged(j)
	}
	if t := tracing.Load(); t != nil {
		t.logged(j)
	}
}

// stretch is a time for which a job stayed in one phase.
type stretch struct {
	phase    string
	from, to time.Time
}

// ended returns the stretch that a job's last entry ended, if it ended one.
func ended(j job.Job) (stretch, bool) {
	last := len(j.Log) - 1
	if last == 0 || phase(j.Log[last-1]) == phase(j.Log[last]) {
		return stretch{}, false
	}
	s := stretch{phase: phase(j.Log[last-1]), to: j.Updated()}
	for _, e := range slices.Backward(j.Log[:last]) {
		if phase(e) != s.phase {
			break
		}
		s.from = e.Time
	}
	return s, true
}

// phase tells waiting for an executor from running on one, which is what an operator scales by.
func phase(e *events.Entry) string {
	if e.Position.Phase == events.PhaseExecute && e.Position.Assignment == nil {
		return string(events.Queued)
	}
	return string(e.Position.Phase)
}
