package job

import (
	"cmp"
	"slices"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Acquires reports whether the job must take hold of something, or find its start, before it runs.
func (j Job) Acquires() bool {
	return j.Spec().SandboxKey() != "" || j.StartSnapshot() != "" || len(j.Contract().Execution.Drives) > 0
}

// SavesAtEnd reports whether the job has work for events.SaveEnd.
func (j Job) SavesAtEnd() bool {
	return j.Start != nil && j.Contract().Execution.WritesDrives()
}

// StartSnapshot is the id of the snapshot that the job, or else its pool, names.
func (j Job) StartSnapshot() string {
	return cmp.Or(j.Spec().SandboxTerms().Snapshot, j.Submission.PoolSnapshot)
}

// Submitted is the submission as it was admitted. Submission also has what the job's snapshot settles.
func (j Job) Submitted() *events.Submission { return j.Log[0].Request.Submit }

// Started is the job's Start, which is zero if it has none.
func (j Job) Started() *events.Start { return cmp.Or(j.Start, &events.Start{}) }

// HasSaved reports whether a save is in the log.
func (j Job) HasSaved(on events.Save) bool {
	return slices.ContainsFunc(j.Saves, func(s *events.Saved) bool { return s.On == on })
}

// HoldsSandbox reports whether the log says that the job has a persistent sandbox.
func (j Job) HoldsSandbox() bool { return j.Started().Sandbox != "" && !j.HasSaved(events.SaveLeave) }

// Layers returns all of a stage's layers: those that the job started from, and then its own.
func (j Job) Layers(stage events.Stage) []events.Blob {
	inherited := j.Started().Work
	if stage == events.StageSetup {
		inherited = j.Started().Setup
	}
	return slices.Concat(inherited, j.Checkpoints(stage))
}

// Prelude lists the commands that come before the steps, in their order: on_create, setup and on_resume.
func (j Job) Prelude() []contract.Step {
	spec := j.Spec()
	if spec.Sandbox == nil {
		return spec.Setup
	}
	return slices.Concat(spec.Sandbox.OnCreate.Steps(), spec.Setup, spec.Sandbox.OnResume.Steps())
}

// Skips reports whether the step at a place is a hook that does not run there.
func (j Job) Skips(i int) bool {
	created, resumed := len(j.Spec().SandboxTerms().OnCreate.Steps()), j.Started().Resumed
	if i < created {
		return resumed
	}
	return i >= created+len(j.Spec().Setup) && i < len(j.Prelude()) && (!resumed || j.ResumesOpen())
}

// ResumesOpen reports whether the job resumes a sandbox straight into an open step. Then on_resume runs within that
// step, so that what it starts keeps running.
func (j Job) ResumesOpen() bool { return j.Started().Resumed && j.Spec().Steps[0].Open }

// SandboxCreated reports whether on_create has finished, in this job or an earlier one.
func (j Job) SandboxCreated() bool {
	return j.Started().Resumed || j.Step >= len(j.Spec().SandboxTerms().OnCreate.Steps())
}

// Lineage is nil for a job that neither starts from a snapshot nor keeps its sandbox.
func (j Job) Lineage() *events.Lineage {
	start := j.Started()
	l := events.Lineage{Key: j.Spec().SandboxKey(), Resumed: start.Resumed, StartedFrom: start.Snapshot}
	for _, saved := range j.Saves {
		update(&l.Left, saved.Snapshot)
	}
	if l == (events.Lineage{}) {
		return nil
	}
	return &l
}

// startingFrom returns a submission with what a snapshot settles: the source, and where the job runs.
func startingFrom(start *events.Start, s events.Submission) *events.Submission {
	if start.Source != nil {
		s.Job.Source, s.Repository = start.Source, start.Repository
	}
	if start.Snapshot != nil {
		s.Region = cmp.Or(s.Region, start.Snapshot.Region)
	}
	if start.Resumed {
		s.Pools = nil // it takes no pool's snapshot, and those that have none may all lie in another region
	}
	return &s
}

// preludeStatuses leaves no hook pending that the job's start does not call for.
func (j Job) preludeStatuses(last map[string]*events.Run) []events.StepStatus {
	statuses := j.stepStatuses(j.Prelude(), j.Step, last)
	for i := range statuses {
		if j.Start != nil && j.Skips(i) && statuses[i].Tries == 0 {
			statuses[i].State = events.Skipped
		}
	}
	return statuses
}
