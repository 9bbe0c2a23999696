package openjob

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

// Row is an open job, a persistent sandbox, or one of each that belong together.
type Row struct {
	Key  string `json:"key,omitempty"`
	Job  string `json:"job,omitempty"`
	Name string `json:"name,omitempty"`
	// State is starting, running, stopped or waiting for an open job, and otherwise the sandbox's.
	State     string    `json:"state"`
	Commands  int       `json:"commands"`
	Snapshot  string    `json:"snapshot,omitempty"`
	Owner     string    `json:"owner"`
	UpdatedAt time.Time `json:"updated_at"`
}

// List returns the tenant's open jobs and persistent sandboxes, the latest to change first.
func List(ctx context.Context, api *client.Client) ([]Row, error) {
	jobs := map[string]events.Status{}
	// One list for all states, since a job may move from any to any other between two.
	for job, err := range api.Jobs(ctx, client.Filter{Open: true, Limit: 1000}) {
		if err != nil && !errors.Is(err, client.ErrIncomplete) { // no open job is archived
			return nil, err
		}
		if job.Open != nil && !job.Open.Closed && !job.State.Final() { // an earlier release's server sends them all
			jobs[job.ID] = job
		}
	}
	sandboxes, err := api.Sandboxes(ctx)
	if err != nil {
		return nil, err
	}
	rows := []Row{}
	for _, s := range sandboxes {
		row := Row{Job: s.Job, State: string(s.State), UpdatedAt: s.UpdatedAt}
		if job, open := jobs[s.Job]; open {
			row = rowOf(job)
			delete(jobs, s.Job)
		}
		row.Key, row.Snapshot, row.Owner = s.Key, s.Snapshot, s.Owner
		rows = append(rows, row)
	}
	for _, job := range jobs {
		rows = append(rows, rowOf(job))
	}
	slices.SortFunc(rows, func(a, b Row) int { return cmp.Or(b.UpdatedAt.Compare(a.UpdatedAt), cmp.Compare(a.Job, b.Job)) })
	return rows, nil
}

func rowOf(job events.Status) Row {
	row := Row{Job: job.ID, Name: job.Name, State: "starting", Commands: job.Open.Commands, Owner: job.SubmittedBy, UpdatedAt: job.UpdatedAt}
	switch {
	case job.Open.Live:
		row.State = "running"
	case job.State == events.Waiting && job.WaitingFor != events.ForCommand:
		row.State = "waiting"
	case job.WaitingFor == events.ForCommand || job.Open.Stopped != "":
		row.State = "stopped"
	}
	return row
}
