// Package scrub takes secrets and customer data out of what callers and other systems put in a job's log,
// before that becomes evidence. Names and digests stay, since evidence is found and verified by them.
package scrub

import (
	"bytes"
	"cmp"
	"encoding/json"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/redact"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Spec returns a job file redacted, or nil if it holds nothing to take out.
func Spec(spec contract.Job, r *redact.Redactor) *contract.Job {
	before, _ := json.Marshal(spec) // plain data, which intake has marshalled before
	scrubber{r}.job(&spec)
	if after, _ := json.Marshal(spec); bytes.Equal(before, after) {
		return nil
	}
	return &spec
}

// Command returns a command of an open step redacted, or nil if it holds nothing to take out.
func Command(original events.Command, r *redact.Redactor) *events.Command {
	redacted := edit(&original, eachText(scrubber{r}.text))
	before, _ := json.Marshal(original) // plain data
	if after, _ := json.Marshal(redacted); bytes.Equal(before, after) {
		return nil
	}
	return redacted
}

// Log returns the job with its log redacted. Only an executor knows the granted secrets, so if one found
// any in the job file, its version is the one to start from.
func Log(j job.Job, r *redact.Redactor) job.Job {
	spec := *j.Spec()
	for _, t := range j.Tenures() {
		spec = *cmp.Or(t.Attempt.Redacted, &spec)
	}
	s := scrubber{r}
	s.job(&spec)

	redacted := job.Job{Ref: j.Ref}
	for _, original := range j.Log {
		e := *original
		e.Request = edit(e.Request, func(r *events.Request) {
			r.Submit = edit(r.Submit, func(submission *events.Submission) { submission.Job = spec })
			if r.Command != nil {
				r.Command = withoutGrants(j, r)
			}
			s.request(r)
		})
		e.Activity = edit(e.Activity, func(a *events.Activity) {
			a.Ends = editEach(a.Ends, func(end *events.CommandEnd) { end.Redacted = nil })
		})
		e.Attempt = edit(e.Attempt, func(a *events.Attempt) { a.Redacted = nil })
		e.Start, e.Saved = edit(e.Start, s.mountedDrives), edit(e.Saved, s.savedDrives)
		e.Action = edit(e.Action, s.action)
		e.Position.Acting = edit(e.Position.Acting, s.action)
		e.Position.Outcome = edit(e.Position.Outcome, func(o *events.Outcome) { s.text(&o.Message) })
		e.Position.Wait = edit(e.Position.Wait, func(w *events.Wait) { s.text(&w.Why) })
		redacted = redacted.With(&e)
	}
	return redacted
}

// unsearched stands for a text that could hold a granted secret, and in which no executor has looked for one.
const unsearched = "[withheld: not searched for secrets]"

// withoutGrants returns a request's command with no granted secret in it. An executor searches a command as it ends
// it, so one that was lost or skipped, or has yet to end, keeps none of its text.
func withoutGrants(j job.Job, r *events.Request) *events.Command {
	switch sent, _ := j.CommandOf(r); {
	case sent.End != nil && !sent.End.Started.IsZero():
		return cmp.Or(sent.End.Redacted, r.Command)
	case len(j.Submission.Grants) == 0:
		return r.Command
	}
	return edit(r.Command, eachText(func(text *string) {
		if *text != "" {
			*text = unsearched
		}
	}))
}

// edit changes a copy, since a job's entries are shared.
func edit[T any](original *T, change func(*T)) *T {
	if original == nil {
		return nil
	}
	duplicate := *original
	change(&duplicate)
	return &duplicate
}

func editEach[T any](list []T, change func(*T)) []T {
	var edited []T
	for _, item := range list {
		edited = append(edited, *edit(&item, change))
	}
	return edited
}

func editValues[T any](values map[string]T, change func(*T)) map[string]T {
	if values == nil {
		return nil
	}
	edited := map[string]T{}
	for key, value := range values {
		edited[key] = *edit(&value, change)
	}
	return edited
}

type scrubber struct{ *redact.Redactor }

func (s scrubber) text(text *string) { *text = s.String(*text) }

func (s scrubber) document(doc *json.RawMessage) {
	if len(*doc) > 0 {
		*doc, _ = s.JSON(*doc) // it was valid when it was logged, and is dropped if it is not
	}
}

// eachText applies a change to all that a command's sender wrote.
func eachText(change func(*string)) func(*events.Command) {
	return func(c *events.Command) {
		c.Exec = edit(c.Exec, func(e *events.Exec) {
			change(&e.Run.Shell)
			change(&e.Cwd)
			e.Run.Args, e.Env = editEach(e.Run.Args, change), editValues(e.Env, change)
		})
		c.Write = edit(c.Write, func(w *events.FileWrite) { change(&w.Path) })
		c.Read = edit(c.Read, func(r *events.FileRead) { change(&r.Path) })
	}
}

func (s scrubber) request(r *events.Request) {
	r.Command = edit(r.Command, eachText(s.text))
	review := func(r *events.Review) { s.text(&r.Comment) }
	r.Approve, r.Reject = edit(r.Approve, review), edit(r.Reject, review)
	r.Cancel = edit(r.Cancel, func(c *events.Cancel) { s.text(&c.Comment) })
	r.Resolve = edit(r.Resolve, func(r *events.Resolution) { s.text(&r.Comment) })
	r.Signal = edit(r.Signal, func(signal *events.Signal) { s.document(&signal.Payload) })
}

func (s scrubber) job(j *contract.Job) {
	s.text(&j.Name)
	s.text(&j.IdempotencyKey)
	for _, values := range []*map[string]string{&j.Input, &j.Env, &j.Labels, &j.Identifiers} {
		*values = editValues(*values, s.text)
	}
	j.ReplaceLists(func(steps []contract.Step) []contract.Step { return editEach(steps, s.step) })
	j.Source = edit(j.Source, func(source *contract.Source) { s.text(&source.Git) })
	j.Contract = edit(j.Contract, func(c *contract.Contract) {
		c.Input = editValues(c.Input, func(rule *contract.InputRule) {
			rule.Fixed, rule.Default, rule.Enum = edit(rule.Fixed, s.text), edit(rule.Default, s.text), editEach(rule.Enum, s.text)
		})
	})
}

func (s scrubber) step(step *contract.Step) {
	s.text(&step.Run.Shell)
	s.text(&step.Approval)
	s.text(&step.Cwd)
	step.Run.Args, step.Env = editEach(step.Run.Args, s.text), editValues(step.Env, s.text)
}

func (s scrubber) action(a *events.Action) {
	s.text(&a.Detail)
	s.document(&a.Reply)
	a.Intent = edit(a.Intent, func(i *events.Intent) { s.text(&i.Target); s.text(&i.Branch) })
}
