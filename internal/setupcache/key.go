package setupcache

import (
	"encoding/json"
	"maps"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// recipe is all that a setup is given. Two jobs with one recipe ran the same code on the same bytes with the same
// reach, so neither could leave the other anything that it would not have made itself.
type recipe struct {
	Tenant string
	Setup  []contract.Step
	Env    map[string]string
	Input  map[string]string
	// Source is the digest of the files that the globs match, and Files has those of the job's input files.
	Source string
	Files  map[string]string
	// Terms are taken whole, so that no field added later can be forgotten.
	Terms contract.ExecutionPlane
	// Drives is what they hold, and Inherited the layers of a snapshot that lie under setup.
	Drives, Inherited []events.Blob
	// Policy is the config's version, which decides what a host's or a credential's name stands for.
	Policy, Ceiling, DataClass string
	Grants                     []string
	// Host is set for the host image, which is another on each machine.
	Image, Platform, Driver, Region, Host string
}

// Key names the result of a job's setup, when that runs in an attempt and sees the source's files with this digest.
func Key(j job.Job, a *events.Attempt, source string) string {
	spec := j.Spec()
	r := recipe{
		Tenant: j.Tenant, Setup: spec.Setup, Env: spec.Env, Input: map[string]string{}, Source: source, Files: map[string]string{},
		Terms: spec.Contract.Execution, Policy: j.Submission.Policy, DataClass: spec.Input[contract.DataClassInput], Grants: j.Submission.Grants,
		Image: a.ImageVersion, Platform: a.Platform, Driver: a.Driver, Region: a.Region, Inherited: j.Started().Setup,
	}
	maps.Copy(r.Input, spec.Input)
	for _, name := range spec.SetupCache.WithoutInputs {
		delete(r.Input, name)
	}
	for name, file := range spec.Files {
		r.Files[name] = file.Blob
	}
	for _, d := range j.Drives() {
		r.Drives = append(r.Drives, d.Content)
	}
	if j.Submission.Ceiling != nil {
		r.Ceiling = j.Submission.Ceiling.Name
	}
	if j.Submission.Image == nil {
		r.Host = a.Host
	}
	text, _ := json.Marshal(r) // plain data, which intake has marshalled before
	return events.BlobOf(text).Digest
}
