package statement

import "github.com/triplane-run/triplane/internal/job"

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
