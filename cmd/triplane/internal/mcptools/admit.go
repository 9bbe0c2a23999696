package mcptools

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// jobArgs is how an agent describes a job.
type jobArgs struct {
	Job      string            `json:"job,omitempty" jsonschema:"A Triplane job file, as YAML or JSON, such as {source: {dir: .}, steps: [{run: make}], checks: [{run: make test}]}. A sandbox's step is {open: true}. For a package registry, add agent_compute_contract: {execution_plane: {network: {allow: [set:npm]}}}, or set:pypi, set:go, set:crates, set:maven"`
	Dir      string            `json:"dir,omitempty" jsonschema:"A folder of the user's project to copy to /workspace; . is the whole project"`
	Image    string            `json:"image,omitempty" jsonschema:"An OCI image, such as node:24"`
	Contract string            `json:"contract,omitempty" jsonschema:"The name of a registered contract"`
	Input    map[string]string `json:"input,omitempty" jsonschema:"The contract's inputs"`
}

// describe returns the job that the arguments stand for, if this server's options allow it.
func (o Options) describe(args jobArgs) (job contract.Job, warnings []string, err error) {
	if args.Job != "" {
		doc, err := contract.Parse("job", []byte(args.Job))
		if err != nil {
			return job, nil, invalid("%v", err)
		}
		job, warnings = doc.Job, doc.Warnings().Lines()
	}
	if args.Dir != "" {
		job.Source = &contract.Source{Dir: args.Dir}
	}
	if args.Image != "" {
		job.Image = args.Image
	}
	if args.Contract != "" {
		job.ContractName = args.Contract
	}
	if job.Input == nil {
		job.Input = args.Input
	}
	maps.Copy(job.Input, args.Input)

	if len(o.Contracts) > 0 {
		if job.ContractName == "" {
			job.ContractName = o.Contracts[0]
		}
		if job.Contract != nil || !slices.Contains(o.Contracts, job.ContractName) {
			return job, nil, events.Refuse(events.Forbidden, "jobs here have no contract of their own, and name one of: %s", strings.Join(o.Contracts, ", "))
		}
	}
	return job, warnings, o.confine(job)
}

// confine refuses a job that would have this process read, with the user's rights, anything outside the root.
func (o Options) confine(job contract.Job) error {
	var paths []string
	for _, file := range job.Files {
		paths = append(paths, file.Path)
	}
	if s := job.Source; s != nil {
		switch paths = append(paths, s.Dir); {
		case git.IsHTTP(s.Git): // the executor fetches it, with nothing of the user's
		case git.IsPath(s.Git):
			paths = append(paths, s.Git)
		default:
			return events.Refuse(events.Forbidden, "a git source here is a path in the project, or an http or https URL")
		}
	}
	for _, path := range paths {
		// What is missing and what is outside get one answer, which so tells nothing of the user's other files.
		if path != "" && !o.holds(path) {
			return events.Refuse(events.Forbidden, "%q is no file or folder of the project, outside which nothing can be read", path)
		}
	}
	return nil
}

func (o Options) holds(path string) bool {
	// After a link, .. leads to one place if the path is cleaned first, and to another if it is not.
	if o.Root == "" || slices.Contains(strings.Split(path, "/"), "..") {
		return false
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(o.Root, path)
	}
	resolved, err := realPath(path)
	if err != nil {
		return false
	}
	below, err := filepath.Rel(o.Root, resolved)
	return err == nil && filepath.IsLocal(below)
}

// send uploads a job's files, and hands it to submit.
func (t tools) send(ctx context.Context, job contract.Job, ofFile []string, submit func(context.Context, contract.Job) (events.Status, error)) (events.Status, error) {
	job, warnings, err := t.api.Pack(ctx, job, t.Root)
	if err != nil {
		return events.Status{}, err
	}
	status, err := submit(ctx, job)
	status.Warnings = slices.Concat(status.Warnings, ofFile, warnings)
	return status, err
}
