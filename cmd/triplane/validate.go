package main

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/triplane-run/triplane/cmd/triplane/internal/complete"
	"github.com/triplane-run/triplane/cmd/triplane/internal/view"
	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/admit"
)

func (c *cli) validate() *cobra.Command {
	command := &cobra.Command{
		Use:   "validate FILE",
		Short: "Check a job file or a contract, and with --config its policy, without a server",
		Example: `  triplane validate job.yaml
  triplane validate job.yaml --config triplane.yaml --tenant payments`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: c.arguments(complete.Documents),
	}
	inputs := inputFlag(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		settings, err := c.config()
		if err != nil {
			return err
		}
		file, examined, err := c.examineJob(args[0], *inputs, settings)
		if err != nil {
			return err
		}
		result := struct {
			Valid   bool            `json:"valid"`
			Kind    string          `json:"kind"`
			Ceiling *events.Ceiling `json:"ceiling,omitempty"`
		}{Valid: true, Kind: "job", Ceiling: examined.Ceiling}
		if file.Bare() {
			result.Kind = "contract"
		}
		return c.print(result, func(s *view.Screen) {
			s.Say(view.Green, "✓ %s is a valid %s%s", args[0], result.Kind, withinCeiling(examined.Ceiling))
		})
	}
	return command
}

func withinCeiling(c *events.Ceiling) string {
	if c == nil {
		return ""
	}
	return fmt.Sprintf(", within the ceiling %q of policy version %q", c.Name, c.Version)
}

// examineJob reads a file and checks it against its contract and its ceiling, as far as that can be done without
// a server. Of the submission only Job is set, unless there is a ceiling.
func (c *cli) examineJob(path string, inputs []string, settings *config.Config) (*jobFile, *events.Submission, error) {
	file, err := c.readJob(path, inputs)
	if err != nil {
		return nil, nil, err
	}
	tenant := cmp.Or(c.tenant, events.DefaultTenant)
	if settings.Governed() && !settings.HasTenant(tenant) {
		return nil, nil, invalid("the config has no tenant named %q; %s", tenant, strictyaml.Suggest(tenant, settings.TenantNames()))
	}
	examined := &events.Submission{Job: file.Job}
	if name := file.Job.ContractName; name != "" && !settings.Governed() && settings.Contracts == "" {
		c.screen.Warn(fmt.Sprintf("the job was not checked against the contract %s: --config names no folder of contracts", name))
	} else if examined, err = c.judge(file, tenant, settings); err != nil {
		return nil, nil, err
	}
	return file, examined, nil
}

func (c *cli) judge(f *jobFile, tenant string, settings *config.Config) (*events.Submission, error) {
	registered, err := settings.Contract(tenant, f.Job.ContractName)
	if err != nil {
		return nil, asInput(err)
	}
	c.warn(registered.Warnings)
	job := f.Job
	if !f.Bare() {
		if job, err = contract.Resolve(job, registered.Job); err != nil {
			return nil, f.locate(err)
		}
	}
	if !settings.Governed() {
		problems := admit.Image(job, settings)
		if settings.Path == "" {
			// The server's config may have a default image.
			problems = slices.DeleteFunc(problems, func(p contract.Problem) bool { return p.Field == admit.DigestField })
		}
		return &events.Submission{Job: job}, f.locate(problems.Err())
	}
	if f.Bare() {
		job = withOwnInputs(job.WithDefaults())
	}
	if folder, _ := filepath.Abs(f.dir); f.Bare() || slices.Contains(settings.ContractFolders(tenant), folder) {
		job.ContractName = cmp.Or(job.ContractName, "this") // it is judged as it would be once registered
	}
	submission, err := admit.Policy(tenant, ceiling.Stated(job, cmp.Or(registered.Job, &f.Job).Contract), settings)
	return submission, f.locate(err)
}

// withOwnInputs gives a bare contract the values that it fixes or has as defaults, which may choose its ceiling and its source.
func withOwnInputs(job contract.Job) contract.Job {
	own := map[string]string{}
	maps.Copy(own, job.Input)
	for name, rule := range job.Contract.Input {
		own[name] = rule.Value(own[name])
	}
	job.Input = own
	return job
}
