package machine

import (
	"slices"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

// mount gives an order the job's drives. What a command writes to one travels in its checkpoint.
func mount(j job.Job, o *work.Order) {
	if o.Drives = j.Drives(); len(o.Drives) > 0 {
		o.UnderDrives = slices.Concat(j.Start.Setup, j.Start.Work)
		o.Whole = o.Whole || j.Assignment.Task.Stage != events.StageCheck && j.Contract().Execution.WritesDrives()
	}
}

// retractSuccess lets a job fail whose drive could not be saved. One that has written elsewhere stays a success,
// with a warning, since a failure would invite its caller to make that write again.
func (d *decision) retractSuccess() {
	if d.Outcome != nil && d.Outcome.State == events.Succeeded && len(d.Actions()) == 0 {
		d.Outcome = nil
	}
}
