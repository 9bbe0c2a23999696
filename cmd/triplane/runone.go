package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/triplane-run/triplane/cmd/triplane/internal/local"
	"github.com/triplane-run/triplane/cmd/triplane/internal/starter"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// oneCommand is the flags of `run -- COMMAND`, which stand in for a job file.
type oneCommand struct {
	flags                               *pflag.FlagSet
	dir, timeout, logSize               string
	image, isolation                    string
	setup, include, env, allow, secrets []string
	drives, setupCache                  []string
}

func oneCommandFlags(command *cobra.Command) *oneCommand {
	o := sandboxFlags()
	o.flags.StringArrayVar(&o.secrets, "secret", nil, "as `NAME@HOST`: allow HOST, and send it your $NAME, which the command never sees")
	o.flags.StringVar(&o.timeout, "timeout", "", "stop the command after this `duration` (default 1h)")
	command.Flags().AddFlagSet(o.flags)
	return o
}

// sandboxFlags are those that `sandbox open` has too.
func sandboxFlags() *oneCommand {
	o := &oneCommand{flags: pflag.NewFlagSet("", pflag.ContinueOnError)}
	o.flags.StringVar(&o.dir, "dir", "", "copy this `folder` into the sandbox as /workspace; it is not changed")
	o.flags.StringVar(&o.image, "image", "", "run in this OCI `image`, or in host (default: the operator's, or else host)")
	o.flags.StringVar(&o.isolation, "isolation", "", "the weakest `class` to accept: namespace, gvisor or microvm")
	o.flags.StringArrayVar(&o.include, "include", nil, "also copy files that match this `glob`, although git ignores them")
	o.flags.StringArrayVar(&o.setup, "setup", nil, "run this shell `command` first; what it changes is not part of the diff")
	o.flags.StringArrayVar(&o.setupCache, "setup-cache", nil, "cache setup, which then sees only the files that match this `glob`")
	o.flags.StringArrayVar(&o.drives, "drive", nil, "mount a drive, as `NAME:PATH` or NAME:PATH:write")
	o.flags.StringArrayVar(&o.env, "env", nil, "set a variable, as `NAME=VALUE`")
	o.flags.StringArrayVar(&o.allow, "allow", nil, "let the command reach this `host`, host:port, *.host, CIDR or set:NAME")
	o.flags.StringVar(&o.logSize, "log-size", "", "pass on and keep this `size` of each stream (default 64MiB)")
	return o
}

// changed names one of the flags that was given.
func (o *oneCommand) changed() (name string) {
	o.flags.VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			name = f.Name
		}
	})
	return name
}

func (o *oneCommand) job(step contract.Step, inputs []string) (job contract.Job, err error) {
	job = contract.Job{Steps: []contract.Step{step}, Contract: &contract.Contract{}}
	switch {
	case o.dir != "":
		job.Source = &contract.Source{Dir: o.dir, Include: o.include}
	case o.flags.Changed("dir"):
		return job, invalid("--dir is empty: name a folder, or leave the flag out")
	case len(o.include) > 0:
		return job, invalid("--include goes with --dir")
	}
	for _, line := range o.setup {
		job.Setup = append(job.Setup, contract.Step{Run: contract.Command{Shell: line}})
	}
	if len(o.setupCache) > 0 {
		job.SetupCache = &contract.SetupCache{Files: o.setupCache}
	}
	// An unset variable in a script must not quietly mean the weakest sandbox.
	for name, value := range map[string]string{"image": o.image, "isolation": o.isolation} {
		if value == "" && o.flags.Changed(name) {
			return job, invalid("--%s is empty: name one, or leave the flag out", name)
		}
	}
	terms := &job.Contract.Execution
	job.Image, terms.Isolation = o.image, contract.Isolation(o.isolation)
	if terms.Drives, err = parseDrives(o.drives); err != nil {
		return job, err
	}
	for _, entry := range o.allow {
		var rule contract.NetworkRule
		if err := rule.Set(entry); err != nil {
			return job, invalid("--allow: %v", err)
		}
		terms.Network.Allow = append(terms.Network.Allow, rule)
	}
	if o.timeout != "" {
		if job.Steps[0].Timeout, err = contract.ParseDuration(o.timeout); err != nil {
			return job, invalid("--timeout: %v", err)
		}
		terms.SessionTimeoutSeconds = int((time.Duration(job.Steps[0].Timeout) + time.Hour).Seconds())
	}
	if o.logSize != "" {
		if terms.Limits.LogSize, err = contract.ParseSize(o.logSize); err != nil {
			return job, invalid("--log-size: %v", err)
		}
	}
	if job.Env, err = withPairs(nil, "--env", o.env); err != nil {
		return job, err
	}
	job.Input, err = withPairs(nil, "--input", inputs)
	return job, err
}

// loans reads the secrets, and makes the contract allow each one's host and name its loan.
func (o *oneCommand) loans(terms *contract.ExecutionPlane) ([]local.Loan, error) {
	var loans []local.Loan
	terms.Authority = map[string]contract.Access{}
	for _, text := range o.secrets {
		variable, host, _ := strings.Cut(text, "@")
		rule, err := contract.ParseNetworkRule(host)
		if err != nil || strings.Contains(variable, "=") {
			// The text is not repeated, in case it is the secret itself.
			return nil, invalid("--secret takes the name of a variable and a host, such as MODEL_KEY@api.example.com")
		}
		loan := local.Loan{Name: config.LoanPrefix + events.NewID(), Variable: variable, Host: host, Secret: os.Getenv(variable)}
		if loan.Secret == "" {
			return nil, invalid("--secret: the variable for %s is not set; export it first", host)
		}
		terms.Network.Allow, terms.Authority[loan.Name] = append(terms.Network.Allow, rule), contract.Write
		loans = append(loans, loan)
	}
	return loans, nil
}

func (c *cli) runOne(ctx context.Context, o *oneCommand, argv, inputs []string) error {
	job, err := o.job(contract.Step{Name: "command", Run: contract.Command{Args: argv}}, inputs)
	if err != nil {
		return err
	}
	job.Name = fmt.Sprintf("%.60s", view.Text(filepath.Base(argv[0])))
	loans, err := o.loans(&job.Contract.Execution)
	if err != nil {
		return err
	}
	if len(loans) > 0 && c.server != "" {
		return invalid("--secret works with the local server only: a deployment's credentials are in its config")
	}
	api, err := c.connect(ctx)
	if err == nil && len(loans) > 0 {
		err = c.session.Lend(ctx, loans)
	}
	if err != nil {
		return err
	}
	status, err := c.attend(ctx, api, &jobFile{Document: &contract.Document{Job: job}, dir: "."}, true)
	if err != nil {
		return err
	}

	c.screen.Blocked(status.Blocked)
	if d := status.Diff; d != nil && d.Files > 0 {
		c.screen.Say(view.Dim, "triplane: %s in the sandbox; see them with `triplane diff %s`, take them with `triplane apply %[2]s`", view.DiffStat(*d), status.ID)
	}
	if status.State != events.Succeeded && status.Reason != events.ReasonStepFailed {
		c.screen.Say(view.Red, "triplane: %s", view.Headline(status))
	}
	if err := c.print(status, func(*view.Screen) {}); err != nil {
		return err
	}
	c.explainMissing(status, argv[0])
	return commandExit(status)
}

// explainMissing is for a program that the user's shell finds, and the sandbox did not.
func (c *cli) explainMissing(status events.Status, program string) {
	const notFound = 127
	if code := status.Steps[0].ExitCode; code == nil || *code != notFound || status.Image != nil || c.server != "" {
		return
	}
	if file := starter.Unseen(c.session.Config, program); file != "" {
		c.screen.Warn(fmt.Sprintf("the sandbox does not see %s: give an --image, or a --config with host_image.folders, as `triplane new` writes one", file))
	}
}

func commandExit(status events.Status) error {
	switch code := status.Steps[0].ExitCode; {
	case status.State == events.Succeeded && status.Steps[0].StdoutCut == 0:
		return nil
	case status.State == events.TimedOut:
		return exitTimeout
	case status.State == events.Cancelled:
		return exitInterrupted
	case code != nil && *code != 0:
		return exit(*code)
	default:
		return exitOurFault
	}
}
