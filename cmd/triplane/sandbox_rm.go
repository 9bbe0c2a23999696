package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/openjob"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

// removal is what became of one argument of `sandbox rm`.
type removal struct {
	Key       string `json:"key,omitempty"`
	Cancelled string `json:"cancelled,omitempty"`
}

func (c *cli) removeSandbox() *cobra.Command {
	return &cobra.Command{
		Use:               "rm SANDBOX...",
		Aliases:           []string{"remove"},
		Short:             "Cancel an open job; given a key, delete the persistent sandbox too",
		Example:           `  triplane sandbox rm alice-shop`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: c.eachArgument(complete.Sandboxes),
		RunE: c.remote(func(ctx context.Context, api *client.Client, names []string) error {
			var all []removal
			for _, name := range names {
				removed, err := remove(ctx, api, name)
				if err != nil {
					return err
				}
				if all = append(all, removed); !c.json {
					view.NewScreen(c.stdout).Say(view.Plain, "removed %s", name)
				}
			}
			return c.print(all, func(*view.Screen) {})
		}),
	}
}

func remove(ctx context.Context, api *client.Client, name string) (removed removal, err error) {
	id, sandbox, err := openjob.Look(ctx, api, name)
	if err == nil && id != "" && sandbox != nil {
		err = mayRemove(ctx, api, *sandbox)
	}
	if err != nil {
		return removed, err
	}
	if id != "" {
		status, err := api.Status(ctx, id)
		switch {
		case err != nil:
			return removed, err
		case status.Open != nil && !status.Open.Closed:
			if removed.Cancelled, err = id, discard(ctx, api, id); err != nil {
				return removed, err
			}
		case sandbox == nil:
			// Its work may be waiting for a reviewer, and is not to be thrown away in passing.
			return removed, events.Refuse(events.Conflict, "the job %s is not open; if it has not ended, `triplane cancel` ends it", id)
		}
	}
	if sandbox != nil {
		removed.Key = sandbox.Key
		// A sandbox whose first job left nothing has gone with that job.
		if _, err = api.RemoveSandbox(ctx, sandbox.Key); removed.Cancelled != "" && openjob.Refused(err, events.NotFound) {
			err = nil
		}
	}
	return removed, err
}

// mayRemove foresees the server's refusal, which would otherwise come after the sandbox's job was cancelled.
func mayRemove(ctx context.Context, api *client.Client, sandbox events.Sandbox) error {
	me, err := api.WhoAmI(ctx)
	if err == nil && me.Name != sandbox.Owner && !slices.Contains(me.Roles, events.RoleAdmin) {
		return events.Refuse(events.Forbidden, "the sandbox %s belongs to %s, and only its owner or an admin may remove it", sandbox.Key, sandbox.Owner)
	}
	return err
}

// discard cancels a job, and waits until it holds nothing.
func discard(ctx context.Context, api *client.Client, id string) error {
	_, err := api.Cancel(ctx, id, events.Cancel{Comment: "its sandbox was removed"})
	if err == nil || openjob.Refused(err, events.Conflict) {
		_, err = api.Wait(ctx, id)
	}
	return err
}
