package contract

import "cmp"

// CheckRegistered says whether a file can serve as a registered contract. The error is Problems.
func CheckRegistered(file Job) error { return registrationProblems(file).Err() }

func registrationProblems(file Job) Problems {
	c := newChecker(nil)
	if file.Contract == nil {
		c.report(contractField, "is missing", "a registered contract must have one, if only {}")
	}
	refuse := func(field string, given bool) {
		if given {
			c.report(field, "a registered contract cannot carry it", "leave it to the job")
		}
	}
	refuse("name", file.Name != "")
	refuse("contract", file.ContractName != "")
	refuse("input", len(file.Input) > 0)
	refuse("files", len(file.Files) > 0)
	refuse("sandbox", file.Sandbox != nil)
	refuse("namespace", file.Namespace != "")
	refuse("idempotency_key", file.IdempotencyKey != "")
	refuse("timeout", file.Timeout != 0)
	refuse("labels", len(file.Labels) > 0)
	refuse("identifiers", len(file.Identifiers) > 0)
	if file.Image != "" {
		c.report("image", "belongs inside a registered contract", "move it to "+executionField+".image")
	}
	if file.Scope != nil {
		c.report("scope", "belongs inside a registered contract", "move it to "+evidenceField+".scope")
	}
	return c.problems
}

// merge gives a job all that its registered contract carries. It refuses whatever of the job's would
// replace a part of that, or change what the contract's commands do.
func (c *checker) merge(job, registered Job) Job {
	hasSteps, hasChecks := len(registered.Steps) > 0, len(registered.Checks) > 0
	hasCommands := hasSteps || hasChecks || len(registered.Setup) > 0
	refuse := func(field string, given, barred bool, why string) {
		if given && barred {
			c.report(field, "the contract "+quote(job.ContractName)+" "+why, "remove it from the job")
		}
	}
	const own = "has its own, which a job cannot replace"
	refuse("source", job.Source != nil, registered.Source != nil, own)
	refuse("setup", len(job.Setup) > 0, len(registered.Setup) > 0, own)
	refuse("steps", len(job.Steps) > 0, hasSteps, own)
	refuse("checks", len(job.Checks) > 0, hasChecks, own)
	refuse("artifacts", len(job.Artifacts) > 0, len(registered.Artifacts) > 0, own)
	refuse("promote", job.Promote != nil, registered.Promote != nil, own)
	refuse("env", len(job.Env) > 0, len(registered.Env) > 0, own)

	// A contract with steps runs no code of the producer's, and sends its result where it says.
	const closed = "has its own steps, and a job cannot add to them"
	refuse("setup", len(job.Setup) > 0, hasSteps, closed)
	refuse("checks", len(job.Checks) > 0, hasSteps, closed)
	refuse("promote", job.Promote != nil, hasSteps, closed)
	sandbox := job.SandboxTerms()
	refuse(onCreateField, len(sandbox.OnCreate.Steps()) > 0, hasSteps, closed)
	refuse(onResumeField, len(sandbox.OnResume.Steps()) > 0, hasSteps, closed)

	// Setup could rewrite the tests without showing in the diff. PATH or an image could swap a tool.
	refuse("setup", len(job.Setup) > 0, hasChecks, "has its own checks, whose result a job's setup could change unseen")
	refuse(onCreateField, len(sandbox.OnCreate.Steps()) > 0, hasChecks, "has its own checks, whose result on_create could change unseen")
	refuse("sandbox.snapshot", sandbox.Snapshot != "", hasCommands, "has its own commands, and a job cannot choose the files that they start from")
	refuse("setup_cache", job.SetupCache != nil, len(registered.Setup) > 0, "has its own setup, and alone says whether that may be skipped")
	refuse("setup_cache", job.SetupCache != nil, registered.SetupCache != nil, own)
	refuse("env", len(job.Env) > 0, hasCommands, "has its own commands, which a job's variables would reach")
	refuse("image", job.Image != "", hasCommands && registered.Contract.Execution.Image == "",
		"has its own commands, and a job cannot choose the image that they run in")

	job.Contract = registered.Contract
	job.Source = cmp.Or(registered.Source, job.Source)
	job.SetupCache = cmp.Or(registered.SetupCache, job.SetupCache)
	job.Promote = cmp.Or(registered.Promote, job.Promote)
	job.Setup = firstList(registered.Setup, job.Setup)
	job.Steps = firstList(registered.Steps, job.Steps)
	job.Checks = firstList(registered.Checks, job.Checks)
	job.Artifacts = firstList(registered.Artifacts, job.Artifacts)
	if len(registered.Env) > 0 {
		job.Env = registered.Env
	}
	return job
}

func firstList[T any](preferred, fallback []T) []T {
	if len(preferred) > 0 {
		return preferred
	}
	return fallback
}
