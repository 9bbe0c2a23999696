package main

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/cmd/triplane/internal/host"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/receipt"
	"github.com/triplane-run/triplane/services/evidence"
)

func (c *cli) key() *cobra.Command {
	command := &cobra.Command{
		Use:   "key",
		Short: "Print the public key that verifies this deployment's evidence",
		Example: `  triplane key > evidence.pub
  triplane key --all`,
		Args: cobra.NoArgs,
	}
	all := command.Flags().Bool("all", false, "also print the keys from before each rotation")
	command.RunE = c.remote(func(ctx context.Context, api *client.Client, _ []string) error {
		if *all {
			return c.printKey(api.Keys(ctx))
		}
		return c.printKey(api.Key(ctx))
	})
	command.AddCommand(c.rotateKey())
	return command
}

func (c *cli) printKey(key []byte, err error) error {
	switch {
	case err != nil:
		return err
	case c.json:
		return c.print(map[string]string{"key": string(key)}, nil)
	default:
		_, err = c.stdout.Write(key)
		return err
	}
}

func (c *cli) rotateKey() *cobra.Command {
	command := &cobra.Command{
		Use:   "rotate [FILE]",
		Short: "Put a new signing key in the key file, and print its public half",
		Long: "Put a new signing key in the key file, and print its public half. The old private key is gone, and what it signed still verifies.\n" +
			"This needs no server. FILE is by default the config's stores.signing_key, or else the data directory's.\n\n" +
			"If the key in use is lost, give its public half with --replaces: `triplane key --all` prints it, and it lies in .keys of each destination.\n" +
			"That is also the way on after restoring a backup from before a rotation, if the newer key file is gone.",
		Example: `  triplane key rotate
  triplane key rotate --replaces evidence.pub`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: c.arguments(complete.Files),
	}
	replaces := command.Flags().String("replaces", "", "`file` with the public keys to follow, if the key in use is lost")
	command.RunE = func(command *cobra.Command, args []string) error {
		path, err := c.keyFile(args)
		if err != nil {
			return err
		}
		var lost receipt.Keys
		if *replaces != "" {
			if lost, err = readKeys(*replaces); err != nil {
				return err
			}
			slices.Reverse(lost) // they are printed newest first
		}
		key, err := tidilyGet(command.Context(), func(context.Context) ([]byte, error) { return evidence.RotateKey(path, lost) })
		if errors.Is(err, evidence.ErrNoKey) {
			return invalid("%v; name the key file or, if the key is lost, use --replaces", err)
		}
		if err == nil {
			c.screen.Say(view.Plain, "rotated %s: back it up, and give it to every evidence service", path)
		}
		return c.printKey(key, err)
	}
	return command
}

func (c *cli) keyFile(args []string) (string, error) {
	if len(args) > 0 {
		return args[0], nil
	}
	if c.server != "" {
		return "", invalid("a key is rotated where its file lies, and not through %s: name the file", c.server)
	}
	settings, err := c.config()
	if err != nil {
		return "", err
	}
	data, err := datadir.Locate(c.dataDir)
	if err == nil && settings.Stores.SigningKey == "" {
		err = data.Check()
	}
	return host.SigningKey(data, settings), err
}
