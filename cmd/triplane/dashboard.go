package main

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/host"
	"github.com/triplane-run/triplane/cmd/triplane/internal/local"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
)

// dashboardLink is the JSON document of `dashboard`, and of `up`.
type dashboardLink struct {
	URL string `json:"url"`
}

func (c *cli) dashboard() *cobra.Command {
	return &cobra.Command{
		Use:   "dashboard [ID]",
		Short: "Print a link that signs you in to the dashboard",
		Long: `Print a link to the list of jobs, or to one job. It signs you in once, within 15 minutes.
If the server is a background one, this command stays, and keeps it running, until it is interrupted.`,
		Example: `  triplane dashboard
  triplane dashboard $id`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: c.arguments(complete.Jobs),
		RunE:              c.remote(c.showDashboard),
	}
}

func (c *cli) showDashboard(ctx context.Context, api *client.Client, args []string) (err error) {
	page := ""
	if len(args) > 0 {
		status, err := api.Status(ctx, args[0])
		if err != nil {
			return err
		}
		page = "jobs/" + status.ID
	}
	server, info := strings.TrimSuffix(c.server, "/"), local.Info{}
	if c.session != nil {
		if server, err = c.session.Dashboard(ctx); err != nil {
			return err
		}
		if info, err = local.Ask(ctx, c.session.Data); err != nil {
			return err
		}
	}
	link, err := api.SignInLink(ctx)
	if err != nil {
		return err
	}
	url := server + strings.Replace(link.Path, "#", page+"#", 1)
	ctx = onInterrupt(ctx)
	if err := c.print(dashboardLink{url}, func(s *view.Screen) { s.Say(view.Plain, "%s", url) }); err != nil || !info.Background {
		return err
	}
	c.screen.Say(view.Plain, "The dashboard is served until you press Ctrl-C.")
	<-ctx.Done()
	return nil
}

// announceDashboard prints the link of `up`. It stays out of the log, which is often sent elsewhere.
func (c *cli) announceDashboard(ctx context.Context, h *host.Host) {
	url, err := h.DashboardLink(ctx, term.IsTerminal(int(os.Stdout.Fd())))
	if err == nil {
		err = c.print(dashboardLink{url}, func(s *view.Screen) { s.Say(view.Plain, "Dashboard: %s", url) })
	}
	if err != nil {
		h.Log.Warn().Err(err).Msg("there is no link to the dashboard")
	}
}
