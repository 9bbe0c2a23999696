package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/intake/admit"
)

func (c *cli) validate() *cobra.Command {
	command := &cobra.Command{Use: "validate FILE", Short: "Check a job file or a contract, without a server", Args: cobra.ExactArgs(1)}
	inputs := inputFlag(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		file, err := readJob(args[0], *inputs)
		if err != nil {
			return err
		}
		job, err := c.resolveJob(file)
		if err != nil {
			return err
		}
		result := struct {
			Valid bool   `json:"valid"`
			Kind  string `json:"kind"`
			// Unsupported is valid too, but this release would refuse to run it.
			Unsupported contract.Problems `json:"unsupported,omitempty"`
		}{Valid: true, Kind: "job", Unsupported: file.Locate(admit.Unsupported(job))}
		if file.Bare() {
			result.Kind = "contract"
		}
		for _, problem := range result.Unsupported {
			c.screen.Warn(problem.Error())
		}
		return c.print(result, func(s *view.Screen) { s.Say(view.Green, "✓ %s is a valid %s", args[0], result.Kind) })
	}
	return command
}

// resolveJob checks a job against its contract, as far as that can be done here.
func (c *cli) resolveJob(file *jobFile) (contract.Job, error) {
	settings, err := c.config()
	if err != nil || file.Bare() {
		return file.Job, err
	}
	if name := file.Job.ContractName; name != "" && settings.Contracts == "" {
		c.screen.Warn(fmt.Sprintf("the job was not checked against the contract %s: --config names no folder of contracts", name))
		return file.Job, nil
	}
	registered, err := settings.Contract(file.Job.ContractName)
	if err != nil {
		return file.Job, asInput(err)
	}
	job, err := contract.Resolve(file.Job, registered)
	return job, file.locate(err)
}
