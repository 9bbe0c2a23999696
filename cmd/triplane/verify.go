package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/internal/textfile"
	"github.com/triplane-run/triplane/pkg/receipt"
)

func (c *cli) verify() *cobra.Command {
	command := &cobra.Command{
		Use:               "verify DIR --key PUB",
		Short:             "Verify an exported bundle, offline",
		Long:              "Verify a bundle's signatures, and that no file was changed, added or taken away. The exit code is 1 if it does not hold.",
		Example:           `  triplane verify ./bundle --key evidence.pub`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Folders),
	}
	keyFile := command.Flags().String("key", "", "`file` with one or more public keys, as triplane key prints them")
	unfinished := command.Flags().Bool("unfinished", false, "accept a bundle with no receipt, from a job that still waits")
	command.RunE = func(_ *cobra.Command, args []string) error {
		keys, err := readKeys(*keyFile)
		if err != nil {
			return err
		}
		dir, err := os.OpenRoot(args[0])
		if err != nil {
			return asInput(err)
		}
		defer dir.Close()
		verify := keys.Verify
		if *unfinished {
			verify = keys.VerifyUnfinished
		}
		bundle, err := verify(dir.FS())
		if errors.Is(err, receipt.ErrNoReceipt) {
			err = fmt.Errorf("%w; if the job has not ended yet, use --unfinished", err)
		}
		if errors.Is(err, receipt.ErrSignature) {
			err = fmt.Errorf("%w; if the key was ever rotated, give all those of `triplane key --all`", err)
		}
		return c.verified(bundle, err)
	}
	return command
}

func readKeys(path string) (receipt.Keys, error) {
	if path == "" {
		return nil, invalid("give the public key with --key; `triplane key` prints it")
	}
	text, err := textfile.Read(path)
	if err != nil {
		return nil, asInput(err)
	}
	keys, err := receipt.ParseKeys(text)
	if err != nil {
		return nil, invalid("%s: %v", path, err)
	}
	return keys, nil
}

func (c *cli) verified(bundle *receipt.Bundle, failure error) error {
	result := struct {
		Verified bool     `json:"verified"`
		Problems []string `json:"problems,omitempty"`
		*receipt.Bundle
	}{Verified: failure == nil, Bundle: bundle}
	if failure != nil {
		result.Problems = strings.Split(failure.Error(), "\n")
		for _, problem := range result.Problems {
			c.screen.Say(view.Red, "✗ the evidence does not hold: %s", problem)
		}
		return cmp.Or[error](c.print(result, func(*view.Screen) {}), exitFailed)
	}
	return c.print(result, func(s *view.Screen) {
		ending := "has not ended, so there is no receipt"
		if bundle.Receipt != nil {
			ending = string(bundle.Receipt.Outcome.State) + ", by its signed receipt"
		}
		s.Say(view.Green, "✓ verified %d files: job %s %s", bundle.Files, bundle.Run.Job.ID, ending)
		s.Say(view.Plain, "  evidence  %s", bundle.Digest)
	})
}
