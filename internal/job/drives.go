package job

import (
	"slices"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Drives are as the job found them.
func (j Job) Drives() []events.MountedDrive { return j.Started().Drives }

// FinishedCheckpoints returns the job's own layers, but for that of a step which failed. That one is the last.
func (j Job) FinishedCheckpoints() []events.Blob {
	layers := slices.Concat(j.Checkpoints(events.StageSetup), j.Checkpoints(events.StageStep))
	if slices.ContainsFunc(j.Runs, func(r *events.Run) bool {
		return r.Stage == events.StageStep && r.Failure != nil && r.Checkpoint.Size > 0
	}) {
		return layers[:len(layers)-1]
	}
	return layers
}

// SavedDrives lists each time that a drive was given the job's changes, or could not be.
func (j Job) SavedDrives() []events.SavedDrive {
	var all []events.SavedDrive
	for _, saved := range j.Saves {
		all = append(all, saved.Drives...)
	}
	return all
}

// SavedDrive returns the last of those for one drive, or nil.
func (j Job) SavedDrive(name string) *events.SavedDrive {
	for _, saved := range slices.Backward(j.SavedDrives()) {
		if saved.Name == name {
			return &saved
		}
	}
	return nil
}

// WritesBack reports whether the job writes to a drive that lies in S3.
func (j Job) WritesBack() bool {
	return slices.ContainsFunc(j.Drives(), func(d events.MountedDrive) bool { return d.Writes() && d.S3 != "" })
}

// WritesBackAtStop reports whether S3 is given an open step's changes at each stop. It is not if anyone is to
// review the job, since they would come too late.
func (j Job) WritesBackAtStop() bool {
	c := j.Contract()
	return j.WritesBack() && !slices.Contains(c.Evidence.PromoteIf, contract.ReviewerApproves) &&
		!slices.Contains(c.Control.PauseBefore, contract.ProductionAction) &&
		!slices.ContainsFunc(j.Spec().Steps, func(s contract.Step) bool { return s.Approval != "" })
}
