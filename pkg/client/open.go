package client

import (
	"context"

	"github.com/triplane-run/triplane/pkg/events"
)

// Ready returns a job's status once its open step has been reached, or the job has ended or waits for a person.
// Nobody needs to wait for that: commands that are sent earlier run once it is.
func (c *Client) Ready(ctx context.Context, id string) (events.Status, error) {
	return c.until(ctx, id, events.Status.Ready)
}

// Stop saves and removes an open job's sandbox, which ends its commands. It returns once that is done. The next
// command resumes the sandbox, with its files and without its processes.
func (c *Client) Stop(ctx context.Context, id string) (events.Status, error) {
	asked, err := post(ctx, c, jobPath(id, "stop"), events.Stop{})
	if err != nil {
		return asked, err
	}
	return c.until(ctx, id, func(s events.Status) bool {
		resumed := asked.Open.Live && openTries(s) > openTries(asked)
		return s.Revision >= asked.Revision && (s.State == events.Waiting || s.Open.Closed || resumed)
	})
}

func openTries(s events.Status) int {
	for _, step := range s.Steps {
		if step.Name == s.Open.Step {
			return step.Tries
		}
	}
	return 0
}

// Close ends a job's open step, and the commands that still run. The job goes on to its diff and checks: Wait for it.
func (c *Client) Close(ctx context.Context, id string) (events.Status, error) {
	return post(ctx, c, jobPath(id, "close"), events.Close{})
}

// ChangeNetwork returns once a narrower network is in force. A wider one is only asked for: the job then waits for
// a reviewer.
func (c *Client) ChangeNetwork(ctx context.Context, id string, change events.NetworkChange) (events.Status, error) {
	return post(ctx, c, jobPath(id, "network"), change)
}
