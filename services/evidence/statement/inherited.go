package statement

import (
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/events"
)

func (l *riskList) ofSnapshots(j job.Job) {
	lineage := j.Lineage()
	if lineage == nil {
		return
	}
	if from := lineage.StartedFrom; from != nil {
		l.add("inherited_files", "the job started from the snapshot %s, and the commands that made that are in the evidence of the job %s and those before it", from.ID, from.Job)
	}
	for _, snapshot := range []*events.Snapshot{lineage.StartedFrom, lineage.Left} {
		if snapshot != nil && snapshot.Flagged {
			l.add("snapshot_flagged", "the snapshot %s holds something shaped like a secret, in %s", snapshot.ID, snapshot.Suspects[0].Path)
		}
	}
}

// ofOtherJobs lists what the job's commands and checks had from other jobs, or leave to them, that is in no diff.
func (l *riskList) ofOtherJobs(j job.Job) {
	for _, run := range j.Runs {
		if hit := run.Hit(); hit != nil {
			l.add("setup_cached", "setup's result came from the job %s, whose evidence has its output and its network decisions", hit.Job)
		}
	}
	for _, d := range j.Drives() {
		if d.Content.Size > 0 && len(j.Spec().Checks) > 0 {
			l.add("checks_saw_drive", "the checks could read the drive %s, which others wrote and no diff shows", d.Name)
		}
		if d.Writes() && d.S3 != "" {
			l.add("drive_written_back", "what the job wrote to the drive %s goes to %s, and no diff shows it", d.Name, d.S3)
		}
	}
}
