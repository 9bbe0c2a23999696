package main

import (
	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/backup"
	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
)

func (c *cli) restore() *cobra.Command {
	command := &cobra.Command{
		Use:   "restore DIR",
		Short: "Fill an empty deployment from a backup",
		Long: `Check a backup's checksums, and restore it into a new data directory and, with nats.url in the
config, into that NATS. No service may be running. Jobs go on from the time of the backup, so an
action that was made after it is made again.`,
		Example: `  triplane restore /backups/monday --data-dir /srv/triplane
  triplane restore --from-stores --config triplane.yaml`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: c.arguments(complete.Folders),
	}
	fromStores := command.Flags().Bool("from-stores", false, "with no backup: find the archived jobs again in the blob stores")
	allowMissing := command.Flags().Bool("allow-missing", false, "with --from-stores: go on without the stores and files that are lost")
	command.RunE = func(command *cobra.Command, args []string) error {
		if *fromStores == (len(args) == 1) {
			return invalid("name the backup's folder, or give --from-stores")
		}
		if *allowMissing && !*fromStores {
			return invalid("--allow-missing is only for --from-stores")
		}
		ctx := onInterrupt(command.Context())
		h, err := c.operatorHost()
		if err != nil {
			return err
		}
		if *fromStores {
			done, err := h.Reindex(ctx, *allowMissing)
			if err != nil {
				return err
			}
			for _, missing := range done.Missing {
				c.screen.Warn("the index lacks " + missing)
			}
			return c.print(done, func(s *view.Screen) { s.Say(view.Plain, "indexed %d batches of archived jobs", done.Batches) })
		}
		from, err := backup.Open(args[0])
		if err == nil {
			err = h.Restore(ctx, from)
		}
		if err != nil {
			return err
		}
		c.screen.Warn("all that came after the backup is forgotten: actions may be made again, and revoked tokens work again")
		return c.print(from.Summary(), func(s *view.Screen) { s.Say(view.Plain, "restored %s", describeBackup(from.Summary())) })
	}
	return command
}
