package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/openjob"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
)

// opening is the flags of `sandbox open`.
type opening struct {
	// standIn has those that stand in for a job file. The others also change one.
	standIn                  *oneCommand
	checks                   []string
	key, snapshot            string
	idleTimeout, maxLifetime string
	inputs                   *[]string
	noWait                   bool
}

func (c *cli) openSandbox() *cobra.Command {
	command := &cobra.Command{
		Use:   "open [JOB.yaml]",
		Short: "Open a job that takes commands, and print its id",
		Long: `Open a job from a file, or from flags under the strictest contract. A file with no steps is given an open one.
With --key the sandbox persists: this returns the job that has it open, or resumes it, or creates it.`,
		Example: `  triplane sandbox open --dir . --setup 'npm ci' --allow set:npm --check 'npm test'
  triplane sandbox open job.yaml --key alice-shop`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: c.arguments(complete.Documents),
	}
	o, flags := &opening{standIn: sandboxFlags(), inputs: inputFlag(command)}, command.Flags()
	o.standIn.flags.StringArrayVar(&o.checks, "check", nil, "after closing, run this shell `command` on the diff in a fresh sandbox")
	flags.AddFlagSet(o.standIn.flags)
	flags.StringVar(&o.key, "key", "", "keep the sandbox's files under this `name`")
	flags.StringVar(&o.snapshot, "snapshot", "", "start from the snapshot with this `id`")
	flags.StringVar(&o.idleTimeout, "idle-timeout", "", "stop the sandbox after this `duration` without activity")
	flags.StringVar(&o.maxLifetime, "max-lifetime", "", "end the job after this `duration`")
	flags.BoolVar(&o.noWait, "no-wait", false, "return once the job is stored; commands wait for its setup")
	command.RunE = func(command *cobra.Command, args []string) error {
		c.submits = true
		for _, name := range []string{"key", "snapshot"} {
			if flags.Changed(name) && flags.Lookup(name).Value.String() == "" {
				return invalid("--%s is empty: name one, or leave the flag out", name)
			}
		}
		file, err := o.file(c, args)
		if err != nil {
			return err
		}
		api, err := c.connect(command.Context())
		if err != nil {
			return err
		}
		return c.open(command.Context(), api, o, file)
	}
	return command
}

func (o *opening) file(c *cli, args []string) (file *jobFile, err error) {
	switch {
	case len(args) == 0:
		file = &jobFile{Document: &contract.Document{}, dir: "."}
		file.Job, err = o.job()
	case o.standIn.changed() != "":
		err = invalid("--%s stands in for a job file, which has its own field for it", o.standIn.changed())
	default:
		file, err = c.readJob(args[0], *o.inputs)
	}
	if err != nil || o.snapshot+o.idleTimeout+o.maxLifetime == "" {
		return file, err
	}
	terms := file.Job.SandboxTerms()
	if file.Job.Sandbox = &terms; o.snapshot != "" {
		terms.Snapshot = o.snapshot
	}
	if err := setDuration(&terms.IdleTimeout, "--idle-timeout", o.idleTimeout); err != nil {
		return nil, err
	}
	return file, setDuration(&terms.MaxLifetime, "--max-lifetime", o.maxLifetime)
}

func (o *opening) job() (contract.Job, error) {
	job, err := o.standIn.job(openjob.Step, *o.inputs)
	job.Contract.Execution.Persistent = o.key != ""
	for _, line := range o.checks {
		job.Checks = append(job.Checks, contract.Step{Run: contract.Command{Shell: line}})
	}
	return job, err
}

func (c *cli) open(ctx context.Context, api *client.Client, o *opening, file *jobFile) error {
	if err := openjob.Prepare(ctx, api, &file.Job, o.key); err != nil {
		return err
	}
	status, err := c.send(ctx, api, file, api.OpenSandbox)
	if err == nil && !o.noWait {
		c.screen.Say(view.Dim, "job %s", status.ID) // stdout is for the id alone, once it is of use
		follower := &view.Follower{Client: api, Screen: c.screen, Stdout: c.stderr, Stderr: c.stderr, Opening: true}
		status, err = follower.Follow(ctx, status.ID)
	}
	if err == nil {
		err = c.print(status, func(*view.Screen) { fmt.Fprintln(c.stdout, status.ID) })
	}
	if err != nil || status.Open != nil && !status.Open.Closed && !status.WaitingFor.Person() {
		return err
	}
	c.screen.Summary(status)
	if status.WaitingFor.Person() {
		return exitWaiting
	}
	c.screen.Warn("the job is not open")
	return exitFailed
}
