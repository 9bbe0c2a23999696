package main

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/receipt"
)

func (c *cli) verify() *cobra.Command {
	command := &cobra.Command{
		Use:   "verify DIR --key PUB",
		Short: "Verify an exported bundle, offline",
		Long:  "Verify a bundle's signatures, and that no file was changed, added or taken away. The exit code is 1 if it does not hold.",
		Args:  cobra.ExactArgs(1),
	}
	keyFile := command.Flags().String("key", "", "`file` with the public key, as triplane key prints it")
	unfinished := command.Flags().Bool("unfinished", false, "accept a bundle with no receipt, from a job that still waits")
	command.RunE = func(_ *cobra.Command, args []string) error {
		key, err := readKey(*keyFile)
		if err != nil {
			return err
		}
		dir, err := os.OpenRoot(args[0])
		if err != nil {
			return asInput(err)
		}
		defer dir.Close()
		verify := receipt.Verify
		if *unfinished {
			verify = receipt.VerifyUnfinished
		}
		bundle, err := verify(dir.FS(), key)
		if errors.Is(err, receipt.ErrNoReceipt) {
			err = fmt.Errorf("%w; if the job has not ended yet, use --unfinished", err)
		}
		return c.verified(bundle, err)
	}
	return command
}

func readKey(path string) (ed25519.PublicKey, error) {
	if path == "" {
		return nil, invalid("give the public key with --key; `triplane key` prints it")
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, asInput(err)
	}
	key, err := receipt.ParseKey(text)
	if err != nil {
		return nil, invalid("%s: %v", path, err)
	}
	return key, nil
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
