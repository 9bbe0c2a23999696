package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/backup"
	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/cmd/triplane/internal/host"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/internal/config"
)

func (c *cli) backup() *cobra.Command {
	return &cobra.Command{
		Use:   "backup DIR",
		Short: "Copy a running deployment into a new folder",
		Long: `Copy the streams, and the data directory's blobs, evidence, keys and tokens, while jobs run.
With nats.url in the config it copies that NATS, as the provisioning user. The backup holds secrets.`,
		Example:           `  triplane backup /backups/monday`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Folders),
		RunE: func(command *cobra.Command, args []string) error {
			h, err := c.operatorHost()
			if err != nil {
				return err
			}
			made, err := c.makeBackup(onInterrupt(command.Context()), h, args[0])
			if err != nil {
				return err
			}
			c.screen.Warn(args[0] + " holds secrets, such as the signing key, and is not encrypted")
			if others := storesElsewhere(h.Config.Stores); len(others) > 0 {
				c.screen.Warn("back these up yourself, as they lie outside the data directory: " + strings.Join(others, ", "))
			}
			return c.print(made, func(s *view.Screen) { s.Say(view.Plain, "backed up %s", describeBackup(made)) })
		},
	}
}

func (c *cli) makeBackup(ctx context.Context, h *host.Host, dir string) (backup.Summary, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return backup.Summary{}, err
	}
	if within, err := filepath.Rel(string(h.Data), dir); err == nil && filepath.IsLocal(within) {
		return backup.Summary{}, invalid("%s is inside the data directory, and would be lost with it", dir)
	}
	if h.Config.NATS.URL != "" {
		return h.Backup(ctx, dir)
	}
	if _, err := os.Stat(h.Data.Path(datadir.NATS)); err != nil {
		return backup.Summary{}, invalid("%s is no data directory: name one with --data-dir", h.Data)
	}
	if _, err := c.connect(ctx); err != nil {
		return backup.Summary{}, err
	}
	return c.session.Backup(ctx, dir)
}

// operatorHost is for a command that works on NATS and the data directory themselves.
func (c *cli) operatorHost() (h *host.Host, err error) {
	if c.server != "" {
		return nil, invalid("this command does not go through --server: run it with the deployment's data directory or config")
	}
	h = &host.Host{Log: zerolog.New(zerolog.ConsoleWriter{Out: c.stderr, TimeFormat: time.TimeOnly, NoColor: true}).Level(zerolog.WarnLevel).With().Timestamp().Logger()}
	if h.Data, err = datadir.Locate(c.dataDir); err != nil {
		return nil, err
	}
	h.Config, err = c.config()
	return h, err
}

func storesElsewhere(s config.Stores) (fields []string) {
	for _, name := range slices.Sorted(maps.Keys(s.Blobs)) {
		fields = append(fields, "stores.blobs."+name)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Evidence)) {
		fields = append(fields, "stores.evidence."+name)
	}
	if s.SigningKey != "" {
		fields = append(fields, "stores.signing_key")
	}
	return fields
}

func describeBackup(s backup.Summary) string {
	return fmt.Sprintf("%d streams and %d files, as of %s", s.Streams, s.Files, view.When(s.Time))
}
