package admit

import (
	"maps"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Policy judges a stated job by the tenant's ceiling alone, and returns it as the ceiling leaves it. It needs no
// server, and no local path to have been uploaded.
func Policy(tenant string, job contract.Job, c *config.Config) (*events.Submission, error) {
	a, err := begin(tenant, job, c)
	if err != nil {
		return nil, err
	}
	a.grants()
	// A region that stands for nothing could not be judged.
	unjudged := slices.DeleteFunc(a.problems, func(p contract.Problem) bool {
		return !strings.HasPrefix(p.Field, executionField) && p.Field != "image"
	})
	return &a.Submission, unjudged.Err()
}

// hold refuses a job that is above its ceiling, and gives any other the ceiling's terms.
func (a *admission) hold() error {
	if a.ceiling == nil {
		return nil
	}
	stated := a.Job
	stated.Contract = a.stated.Contract
	request := ceiling.Request{
		Job: stated, Repository: a.Repository, Region: a.Region, Failover: a.Failover, Private: a.config.Gateway.Private(),
		DefaultImage: a.config.Images.Default,
		Authority:    map[string]map[string]contract.Access{}, Undo: map[string]string{}, Inputs: map[string][]string{},
	}
	if source := a.Job.Source; source != nil && git.IsHTTP(source.Git) {
		request.Fetches = source.Git
	}
	for name, credential := range a.config.Credentials {
		request.Authority[name] = credential.Authority
	}
	for name, action := range a.config.Actions {
		request.Undo[name] = action.Undo
	}
	for name, file := range a.Job.Files {
		if file.S3 != "" {
			request.Inputs[name] = holders(a.config, file)
		}
	}
	if err := a.ceiling.Judge(request); err != nil {
		return err
	}
	a.Job, a.Ceiling = a.ceiling.Apply(stated)
	a.Job = withImage(a.Job)
	return nil
}

// blameCeiling says of each problem with a term that the job never stated who set it.
func (a *admission) blameCeiling() {
	if a.Ceiling == nil {
		return
	}
	asked := a.Ceiling.Asked
	unstated := map[string]bool{
		"isolation": asked.Isolation == "", "resources.cpu": asked.Resources.CPU == 0, "resources.memory": asked.Resources.Memory == 0,
		"resources.disk": asked.Resources.Disk == 0, "resources.processes": asked.Resources.Processes == 0,
	}
	for i, p := range a.problems {
		if rule := strings.TrimPrefix(p.Field, executionField); unstated[rule] {
			a.problems[i].Message += " (the operator's " + ceiling.Field(a.Ceiling.Name, rule) + " sets it)"
		}
	}
}

// stores settles where the job's files lie, and where those in S3 come from.
func (a *admission) stores() {
	blobs, destination := "", a.Job.Contract.Evidence.Destination
	known := a.config.Destinations()
	if a.ceiling != nil {
		blobs = a.ceiling.Stores.Blobs
		known = slices.DeleteFunc(known, func(name string) bool { return !a.ceiling.Stores.Destinations().Has(name) })
	}
	if !slices.Contains(known, destination) {
		a.refuse(contractField+"evidence_plane.destination", "the operator has no destination named "+strictyaml.Quote(destination), strictyaml.Suggest(destination, known))
	}
	a.Stores = a.config.Stores.Record(blobs, destination)
	for _, name := range slices.Sorted(maps.Keys(a.Job.Files)) {
		if file := a.Job.Files[name]; file.S3 != "" && len(holders(a.config, file)) == 0 {
			a.refuse("files."+name, "no bucket under the operator's stores.inputs holds "+file.S3, "upload the file, or ask the operator to list its bucket")
		}
	}
}

// Input names the place under stores.inputs from which an admitted job's file in S3 is read.
func Input(tenant string, job contract.Job, file contract.File, c *config.Config) (string, error) {
	most, err := c.Ceiling(tenant, job.Input[contract.DataClassInput])
	if err != nil {
		return "", err
	}
	for _, name := range holders(c, file) {
		if most == nil || most.Stores.Inputs.Has(name) {
			return name, nil
		}
	}
	return "", events.Refuse(events.Invalid, "the job may not read %s", file.S3)
}

// holders names, in order, each place under stores.inputs that has a file's address within it.
func holders(c *config.Config, file contract.File) []string {
	bucket, key := file.Object()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Stores.Inputs)), func(name string) bool {
		return !c.Stores.Inputs[name].Holds(bucket, key)
	})
}
