package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/admit"
)

func (c *cli) validate() *cobra.Command {
	command := &cobra.Command{Use: "validate FILE", Short: "Check a job file or a contract, without a server", Args: cobra.ExactArgs(1)}
	inputs := inputFlag(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		settings, err := c.config()
		if err != nil {
			return err
		}
		file, job, err := c.examineJob(args[0], *inputs, settings)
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
		return c.print(result, func(s *view.Screen) { s.Say(view.Green, "✓ %s is a valid %s", args[0], result.Kind) })
	}
	return command
}

// examineJob reads a file and checks it against its contract, as far as that can be done without a server.
func (c *cli) examineJob(path string, inputs []string, settings *config.Config) (*jobFile, contract.Job, error) {
	file, err := readJob(path, inputs)
	if err != nil {
		return nil, contract.Job{}, err
	}
	job := file.Job
	switch name := job.ContractName; {
	case file.Bare():
	case name != "" && settings.Contracts == "":
		c.screen.Warn(fmt.Sprintf("the job was not checked against the contract %s: --config names no folder of contracts", name))
	default:
		registered, err := settings.Contract(events.DefaultTenant, name)
		if err != nil {
			return nil, job, asInput(err)
		}
		if job, err = contract.Resolve(job, registered.Job); err != nil {
			return nil, job, file.locate(err)
		}
	}
	for _, problem := range file.Locate(admit.Unsupported(job)) {
		c.screen.Warn("warning: " + problem.Error())
	}
	return file, job, nil
}
