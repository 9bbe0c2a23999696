package summary

import (
	"fmt"
	"maps"
	"slices"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// attempts prefers the log, which is never behind the seal.
func (r record) attempts() []receipt.Attempt {
	all := []receipt.Attempt{}
	if len(r.log) == 0 {
		return append(all, r.run.Attempts...)
	}
	for _, e := range r.log {
		if e.Attempt != nil {
			all = append(all, receipt.Attempt{Attempt: *e.Attempt})
		}
		if e.Release != nil && len(all) > 0 {
			all[len(all)-1].Fault = e.Release.Fault
		}
	}
	return all
}

func (r record) steps() []Result {
	return r.lastTries([]Result{}, func(stage events.Stage) bool { return stage != events.StageCheck })
}

func (r record) checks() []Result {
	planned, state := []Result{}, events.Pending
	if r.receipt != nil || r.run.Outcome != nil {
		state = events.Skipped
	}
	if r.plan != nil {
		for _, check := range r.plan.Checks {
			planned = append(planned, Result{Name: check.Name, Stage: events.StageCheck, Command: typed(check.Run.Argv()), State: state, Optional: check.Optional()})
		}
	}
	return r.lastTries(planned, func(stage events.Stage) bool { return stage == events.StageCheck })
}

// lastTries brings a list up to date with each command of some stages.
func (r record) lastTries(list []Result, wanted func(events.Stage) bool) []Result {
	for _, c := range r.run.Commands {
		if !wanted(c.Stage) {
			continue
		}
		result := Result{
			Name: c.Name, Stage: c.Stage, Command: typed(c.Argv), ExitCode: c.ExitCode, Tries: c.Try,
			ElapsedMS: c.Usage.ElapsedMS, Optional: c.Optional, Cached: c.Cached != nil,
		}
		result.State, result.Message = ending(c.Failure)
		if i := slices.IndexFunc(list, func(earlier Result) bool { return earlier.Name == c.Name }); i >= 0 {
			list[i] = result
		} else {
			list = append(list, result)
		}
	}
	return list
}

func ending(failure *events.Failure) (events.State, string) {
	if failure == nil {
		return events.Succeeded, ""
	}
	return failure.Reason.State(), failure.Message
}

func typed(argv []string) string {
	if len(argv) == 3 && argv[0] == "sh" && argv[1] == "-c" {
		return argv[2]
	}
	return contract.Command{Args: argv}.String()
}

func (r record) changes() *Changes {
	diff, scopes := r.run.Diff, r.scopes()
	if diff == nil {
		return nil
	}
	c := &Changes{
		DiffStat: diff.DiffStat, Size: diff.Patch.Size, Withheld: slices.Contains(r.run.Withheld, receipt.PatchFile),
		Scoped:   slices.ContainsFunc(r.run.Conditions, func(c receipt.Condition) bool { return c.Name == contract.DiffWithinScope }),
		Breaches: diff.OutOfScope, Changes: make([]ChangedFile, len(diff.Changes)),
	}
	// The executor judged the names before they were redacted, so its word that nothing is out of scope stands. It lists
	// only the first few that are, which is all that there is to go by where the job's own scope is not recorded.
	outside := func(path string) bool {
		return path != "" && len(diff.OutOfScope) > 0 && (slices.Contains(diff.OutOfScope, fmt.Sprintf("%q may not change", path)) ||
			slices.ContainsFunc(scopes, func(s contract.Scope) bool { return !s.Allows(path) }))
	}
	for i, change := range diff.Changes {
		c.Changes[i] = ChangedFile{Change: change, OutOfScope: outside(change.Path) || outside(change.From)}
	}
	return c
}

func (r record) artifacts() []Artifact {
	all := []Artifact{}
	for _, path := range slices.Sorted(maps.Keys(r.run.Artifacts)) {
		all = append(all, Artifact{Path: path, Blob: r.run.Artifacts[path], Withheld: slices.Contains(r.run.Withheld, receipt.ArtifactsDir+path)})
	}
	return all
}
