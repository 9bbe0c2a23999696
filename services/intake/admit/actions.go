package admit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// actions refuses now what would otherwise fail after the work and its review.
func (a *admission) actions() {
	for i, step := range a.Job.Steps {
		if step.Action != "" {
			a.action(fmt.Sprintf("steps[%d].action", i), step.Action, a.Job.Steps[:i], step)
		}
	}
	if a.Job.Promote != nil {
		a.action("promote.action", a.Job.Promote.Action, a.Job.Steps, contract.Step{})
	}
}

func (a *admission) action(field, name string, earlier []contract.Step, caller contract.Step) {
	action, ok := a.config.Actions[name]
	if !ok {
		fix := "name the operator's config with --config"
		if len(a.config.Actions) > 0 {
			fix = strictyaml.Suggest(name, slices.Sorted(maps.Keys(a.config.Actions)))
		}
		a.refuse(field, "the operator has no action named "+strictyaml.Quote(name), fix)
		return
	}
	if push := action.Push(); push != nil {
		a.push(field, name, *push)
	}
	if a.Actions == nil {
		a.Actions = map[string]events.ActionTerms{}
	}
	a.Actions[name] = a.config.Terms(name, a.Repository)
	a.needs(field, name, earlier)
	if action.Undo != "" {
		a.Actions[action.Undo] = a.config.Terms(action.Undo, a.Repository)
		a.needs(field, action.Undo, append(slices.Clip(earlier), caller)) // an undo may send back what the write was answered
	}
}

func (a *admission) push(field, name string, push config.GitAction) {
	listed, named := a.config.Repositories[a.Job.Input["repository"]]
	switch source := a.Job.Source; {
	case source == nil || source.Archive != "" || source.Dir != "":
		a.refuse(field, "the action "+name+" commits on the base, and only a git source has one", "give source: {git: …}")
	case push.URL == "" && a.Repository == "":
		a.refuse(field, "the action "+name+" pushes to the job's repository, and the operator lists none for it", "give the input repository")
	case push.URL != "" && named && push.URL != listed.URL:
		a.refuse(field, "the action "+name+" pushes to another repository than "+a.Repository, "use an action for that one")
	}
	branch := config.Expand(push.Branch, func(placeholder string) string {
		if input, ok := strings.CutPrefix(placeholder, "input."); ok && a.Job.Input[input] != "" {
			return a.Job.Input[input]
		}
		return placeholder
	})
	if branch != "" && !git.ValidRef(branch) {
		a.refuse(field, "git does not allow the action "+name+" a branch named "+strictyaml.Quote(branch), "change the input that it is made from")
	}
}

// needs checks that the job has what an action's templates and body take from it.
func (a *admission) needs(field, name string, earlier []contract.Step) {
	action := a.config.Actions[name]
	for _, template := range action.Templates() {
		config.Expand(template, func(placeholder string) string {
			if input, ok := strings.CutPrefix(placeholder, "input."); ok && a.Job.Input[input] == "" {
				a.refuse(field, "the action "+name+" needs the input "+input, "give it under input")
			}
			return ""
		})
	}
	if action.HTTP == nil {
		return
	}
	switch body := action.HTTP.Body; {
	case body.Artifact != "" && !slices.ContainsFunc(a.Job.Artifacts, func(glob string) bool { return contract.MatchGlob(glob, body.Artifact) }):
		a.refuse(field, "the action "+name+" sends the artifact "+body.Artifact, "add it under artifacts")
	case body.Reply != "" && !slices.ContainsFunc(earlier, func(s contract.Step) bool { return s.Name == body.Reply && s.Action+s.WaitFor != "" }):
		a.refuse(field, "the action "+name+" sends what the step "+body.Reply+" received", "put an action or wait_for step of that name before it")
	case body.Output && !slices.ContainsFunc(slices.Concat(a.Job.Setup, earlier), contract.Step.Sandboxed):
		a.refuse(field, "the action "+name+" sends the job's output", "put a command that writes $TRIPLANE_OUTPUT before it")
	}
}
