// Package statement works out what the evidence says of a job. It does no I/O and reads no clock, so the
// same log always gives the same statement.
package statement

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// Found is what came of looking for a job's files.
type Found struct {
	// InputManifest is the digest of inputs.json.
	InputManifest string
	Manifest      events.Manifest
	// Lost names the files that are gone or damaged.
	Lost []string
}

// Run describes all that a job has done so far.
func Run(j job.Job, found Found) receipt.Run {
	spec, status := j.Spec(), j.Status()
	terms, _ := json.Marshal(spec.Contract) // plain data, which intake has marshalled before
	run := receipt.Run{
		Job: j.Ref, Name: spec.Name, SealedAt: j.Updated().UTC(), Outcome: j.Outcome,
		Inputs: Inputs(j), InputManifestHash: found.InputManifest,
		Contract: *spec.Contract, ContractName: spec.ContractName, ContractVersion: events.BlobOf(terms).Digest,
		PolicyVersion: j.Submission.Policy, Ceiling: j.Submission.Ceiling, Stores: j.Submission.Stores, Image: spec.Contract.Execution.Image,
		Labels: status.Labels, Identifiers: spec.Identifiers, Grants: j.Submission.Grants, Actions: j.Submission.Actions,
		Open: open(j), Attempts: []receipt.Attempt{}, Commands: []receipt.Command{},
		Artifacts: found.Manifest.Artifacts, Withheld: found.Manifest.Withheld, Output: j.Output(), Replies: j.Replies(),
		Sandbox: j.Lineage(), Plan: plan(j),
		Blocked: append([]events.Blocked{}, status.Blocked...), Unobserved: unobservable(j),
		Conditions: conditions(j), Risks: risks(j, found), Missing: missing(j, found),
	}
	if image := j.Submission.Image; image != nil {
		run.ImageReference, run.ImageDigest = image.Reference, image.Digest
	}
	for _, t := range j.Tenures() {
		run.Attempts = append(run.Attempts, receipt.Attempt{Attempt: *t.Attempt, Fault: t.Release.Fault})
	}
	for _, r := range j.Runs {
		run.Commands = append(run.Commands, Command(j, r))
		run.Usage.ElapsedMS += r.Usage.ElapsedMS
		run.Usage.CPUMS += r.Usage.CPUMS
		run.Usage.PeakMemoryBytes = max(run.Usage.PeakMemoryBytes, r.Usage.PeakMemoryBytes)
	}
	if result := j.Collected(); hasPatch(j) {
		run.Diff = &receipt.Diff{
			DiffStat: result.Diff, Patch: result.Patch, OutOfScope: result.OutOfScope,
			Changes: append([]events.Change{}, found.Manifest.Changes...),
		}
	}
	return run
}

// plan is nil while its commands could hold a granted secret, which only an executor can take out.
func plan(j job.Job) *receipt.Plan {
	if len(j.Submission.Grants) > 0 && len(j.Tenures()) == 0 {
		return nil
	}
	return receipt.PlanOf(*j.Spec())
}

// Inputs is the manifest of what went into a job.
func Inputs(j job.Job) receipt.Inputs {
	spec := j.Spec()
	inputs := receipt.Inputs{Values: spec.Input, Env: spec.Env, Source: spec.Source, Base: j.Base, Files: map[string]string{}, Objects: j.Submission.Objects}
	inputs.Drives = j.Drives()
	if from := j.Started().Snapshot; from != nil {
		inputs.Snapshot = from.Digest
	}
	for name, file := range spec.Files {
		inputs.Files[name] = file.Blob
	}
	return inputs
}

// Command describes one try.
func Command(j job.Job, r *events.Run) receipt.Command {
	step, _ := j.Named(r.Name)
	return receipt.Command{
		Stage: r.Stage, Name: r.Name, Try: r.Try, Epoch: r.Epoch,
		Argv: append([]string{}, step.Run.Argv()...), Stopped: r.Stopped, Env: step.Env, Cwd: step.Cwd, Optional: step.Optional(),
		Started: r.Started.UTC(), ExitCode: r.ExitCode, Failure: r.Failure, Usage: r.Usage, Cached: r.Hit(), Remote: r.Remote,
	}
}

// pinned goes by what an attempt says that it ran, and not by what the job asked for.
func pinned(j job.Job, a *events.Attempt) bool {
	return j.Submission.Image != nil && a.ImageVersion == j.Submission.Image.Digest
}

func hasPatch(j job.Job) bool { return j.Collected() != nil && j.Collected().Patch.Digest != "" }

// conditions judges the rules that need no reviewer. A scope and a required check bind a job whether or
// not promote_if names them.
func conditions(j job.Job) []receipt.Condition {
	judged := []receipt.Condition{}
	if len(j.Spec().Scopes()) > 0 {
		holds := hasPatch(j) && len(j.Collected().OutOfScope) == 0
		judged = append(judged, receipt.Condition{Name: contract.DiffWithinScope, Holds: holds})
	}
	required := slices.DeleteFunc(slices.Clone(j.Spec().Checks), contract.Step.Optional)
	if len(required) > 0 {
		holds := !slices.ContainsFunc(required, func(check contract.Step) bool {
			run := j.LastRun(check.Name)
			return run == nil || run.Failure != nil
		})
		judged = append(judged, receipt.Condition{Name: contract.RequiredTestsPass, Holds: holds})
	}
	return judged
}

// missing lists lost files, and the required items that could not be observed. That none happened is
// an observation.
func missing(j job.Job, found Found) []string {
	var lacks []string
	for _, name := range found.Lost {
		lacks = append(lacks, name+", which is gone or damaged")
	}
	for _, item := range j.Contract().Evidence.Required {
		if why := unobserved(j, item, found); why != "" {
			lacks = append(lacks, string(item)+": "+why)
		}
	}
	return lacks
}

func unobserved(j job.Job, item contract.Item, found Found) string {
	switch item {
	case contract.InputManifestHash:
		if j.Spec().Source != nil && j.Base == nil {
			return "the source was never checked out"
		}
	case contract.ImageAndPolicyVersion:
		return imageUnobserved(j)
	case contract.GitDiff:
		if !hasPatch(j) || slices.Contains(found.Manifest.Withheld, receipt.PatchFile) {
			return "there is no patch"
		}
	case contract.TestsWithExitStatus:
		for _, check := range j.Spec().Checks {
			if run := j.LastRun(check.Name); run == nil || run.ExitCode == nil {
				return "the check " + check.Name + " has no exit status"
			}
		}
	case contract.RedactedToolTrace:
		for _, run := range j.Runs {
			if run.TraceUnread != "" {
				return "the events of " + run.Name + " could not be read"
			}
		}
	case contract.DeniedNetworkAttempts:
		if a := blind(j); a != nil {
			return "the " + a.Driver + " driver cannot see them"
		}
	case contract.UnresolvedRisks:
		// These are observed for every job, so only a lost file could leave them out.
	}
	return ""
}

func imageUnobserved(j job.Job) string {
	if j.Attempt == nil && slices.ContainsFunc(j.Spec().Steps, contract.Step.Sandboxed) {
		return "no image was started"
	}
	for _, t := range j.Tenures() {
		if image := j.Submission.Image; image != nil && !pinned(j, t.Attempt) {
			return fmt.Sprintf("the attempt of epoch %d did not run %s", t.Attempt.Epoch, image.Digest)
		}
	}
	return ""
}
