package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func (c *cli) drive() *cobra.Command {
	command := &cobra.Command{
		Use:     "drive",
		Aliases: []string{"drives"},
		Short:   "Create, list and remove folders that outlive jobs",
		Example: `  triplane drive create npm --size 2GiB
  triplane drive ls`,
		Args: cobra.NoArgs,
		RunE: c.remote(c.listDrives),
	}
	command.AddCommand(
		c.createDrive(),
		&cobra.Command{
			Use:     "ls",
			Aliases: []string{"list"},
			Short:   "List the drives, and the jobs that hold them",
			Example: `  triplane drive ls`,
			Args:    cobra.NoArgs,
			RunE:    c.remote(c.listDrives),
		},
		c.removeDrives(),
	)
	return command
}

func (c *cli) createDrive() *cobra.Command {
	var request events.DriveRequest
	var size, expireAfter string
	command := &cobra.Command{
		Use:   "create NAME --size SIZE",
		Short: "Create a drive",
		Long: `Create a drive, which a contract mounts under execution_plane.drives. It has one writer at a
time, or any number of readers. Creating the same drive again does no harm.`,
		Example: `  triplane drive create npm --size 2GiB --expire-after 30d
  triplane drive create feeds --size 500MiB --s3 s3://acme-data/feeds`,
		Args: cobra.ExactArgs(1), PreRun: func(*cobra.Command, []string) { c.submits = true },
	}
	flags := command.Flags()
	flags.StringVar(&size, "size", "", "the most that its files may hold, as a `size` such as 512MiB")
	flags.StringVar(&request.Region, "region", "", "the `region` in which its jobs run, if there are several")
	flags.StringVar(&request.DataClass, "data-class", "", "the `class` of the jobs that may mount it")
	flags.StringVar(&request.S3, "s3", "", "the s3:// `URL` of a prefix that holds its files")
	flags.StringVar(&expireAfter, "expire-after", "", "remove it once it has not been used for this `duration`")
	command.RunE = c.remote(func(ctx context.Context, api *client.Client, args []string) (err error) {
		request.Name = args[0]
		if size == "" {
			return invalid("a drive needs a size: give --size, such as --size 1GiB")
		}
		if request.Size, err = contract.ParseSize(size); err != nil {
			return invalid("--size: %v", err)
		}
		if flags.Changed("expire-after") {
			if request.ExpireAfter, err = contract.ParseDuration(expireAfter); err != nil {
				return invalid("--expire-after: %v", err)
			}
		}
		drive, err := api.CreateDrive(ctx, request)
		if err != nil {
			return err
		}
		return c.print(drive, func(s *view.Screen) {
			s.Say(view.Plain, "the drive %s has %s, in %s", drive.Name, drive.Size, drive.Region)
		})
	})
	return command
}

func (c *cli) listDrives(ctx context.Context, api *client.Client, _ []string) error {
	drives, err := api.Drives(ctx)
	if err != nil {
		return err
	}
	return tabulate(c, drives, view.Drives)
}

func (c *cli) removeDrives() *cobra.Command {
	return &cobra.Command{
		Use:               "rm NAME...",
		Aliases:           []string{"remove"},
		Short:             "Remove drives that no job holds, with their files; objects in S3 stay",
		Example:           `  triplane drive rm npm feeds`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: c.eachArgument(complete.Drives),
		RunE: c.remote(func(ctx context.Context, api *client.Client, names []string) error {
			var removed []events.Drive
			for _, name := range names {
				drive, err := api.RemoveDrive(ctx, name)
				if err != nil {
					return err
				}
				removed = append(removed, drive)
				c.screen.Say(view.Plain, "removed the drive %s", name)
			}
			return c.print(removed, func(*view.Screen) {})
		}),
	}
}

// parseDrives reads the values of --drive. The contract's own checks judge the parts.
func parseDrives(values []string) (drives []contract.Drive, err error) {
	for _, value := range values {
		name, rest, found := strings.Cut(value, ":")
		if !found {
			return nil, invalid("--drive takes a name and a path, such as npm:/tmp/home/.npm:write")
		}
		path, mode, _ := strings.Cut(rest, ":")
		drives = append(drives, contract.Drive{Name: name, Path: path, Mode: contract.Access(mode)})
	}
	return drives, nil
}
