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
