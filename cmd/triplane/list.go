package main

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
)

func (c *cli) list() *cobra.Command {
	command := &cobra.Command{
		Use:   "list",
		Short: "List jobs, the latest to change first",
		Example: `  triplane list --waiting-for approval
  triplane list --state failed --since 2h --label team=payments`,
		Args: cobra.NoArgs,
	}
	var filter client.Filter
	flags := command.Flags()
	flags.StringVar((*string)(&filter.State), "state", "", "only jobs in this `state`")
	flags.StringVar((*string)(&filter.WaitingFor), "waiting-for", "", "only jobs that wait for `this`: approval, resolution, signal, sleep, command or lock")
	flags.StringVar(&filter.Name, "name", "", "only jobs of this `name`")
	flags.StringVar(&filter.Submitter, "submitter", "", "only jobs that this `caller` submitted")
	flags.StringVar(&filter.Search, "search", "", "only jobs with each of these `words` in their id, name, submitter or labels")
	labels := flags.StringArray("label", nil, "only jobs with this label, as `key=value`; may be repeated")
	flags.Var((*moment)(&filter.Since), "since", "only jobs that last changed since then: 2h for two hours ago, 2026-01-31, or an RFC 3339 time")
	flags.Var((*moment)(&filter.Until), "until", "only jobs that last changed before then")
	flags.IntVar(&filter.Limit, "limit", 50, "at most this many")
	all := flags.Bool("all", false, "every job, however many")
	command.RunE = c.remote(func(ctx context.Context, api *client.Client, _ []string) error {
		switch {
		case filter.Limit < 1:
			return invalid("--limit must be at least 1")
		case *all && flags.Changed("limit"):
			return invalid("give --all or --limit, and not both")
		case *all:
			filter.Limit = math.MaxInt32
		}
		filter.Labels = client.Labelled(*labels...)
		jobs, err := api.List(ctx, filter)
		if errors.Is(err, client.ErrIncomplete) {
			c.screen.Warn(err.Error())
			err = nil
		}
		if err != nil {
			return err
		}
		return tabulate(c, jobs, view.List)
	})
	return command
}

// moment is a flag that takes a time, a local date, or how long ago.
type moment time.Time

func (m *moment) Set(text string) error {
	if ago, err := contract.ParseDuration(text); err == nil {
		*m = moment(time.Now().Add(-time.Duration(ago)))
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			*m = moment(t)
			return nil
		}
	}
	return errors.New("write it like 2h, 7d, 2026-01-31 or 2026-01-31T09:00:00Z")
}

func (*moment) String() string { return "" }

func (*moment) Type() string { return "time" }
