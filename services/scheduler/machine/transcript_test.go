package machine_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/machine"
)

// transcribe puts a decision on one line: the entry, the job after it, the verdict and what is owed.
func transcribe(j job.Job, entry *events.Entry, verdict work.Verdict, now time.Time) string {
	if r := verdict.Refusal; r != nil {
		return fmt.Sprintf("   refused, %s: %s", r.Code, r.Message)
	}
	head, notes := "   no entry", []string{}
	if entry != nil {
		head, notes = fmt.Sprintf("%2d %s", entry.Revision, entry.Type), news(j, entry)
	}
	if !j.Exists() {
		return head
	}
	if verdict.Order != nil {
		notes = append(notes, describeOrder(verdict.Order))
	}
	if verdict.Proceed {
		notes = append(notes, "proceed")
	}
	if c := verdict.Command; c != nil {
		notes = append(notes, fmt.Sprintf("command %d is %s", c.Number, c.State))
	}
	debt := machine.Owed(j, now)
	if debt.Brief != nil {
		notes = append(notes, describeBrief(debt.Brief))
	}
	if debt.Stop != "" {
		notes = append(notes, "stop "+debt.Stop)
	}
	if debt.Work != nil {
		offer := fmt.Sprint("offer turn ", debt.Work.Turn)
		if j.Phase == events.PhaseAct {
			offer += fmt.Sprintf(" (%s, try %d)", j.Acting.Name, j.Acting.Try)
		}
		notes = append(notes, offer)
	}
	if j.Due.After(now) {
		notes = append(notes, fmt.Sprint("due in ", j.Due.Sub(now)))
	}
	if !debt.Wake.IsZero() {
		notes = append(notes, fmt.Sprint("wake in ", debt.Wake.Sub(now)))
	}
	return strings.TrimRight(fmt.Sprintf("%-21s %-9s %-7s  %s", head, j.Status().State, j.Phase, strings.Join(notes, "; ")), " ")
}

// news is what an entry adds that its type does not tell.
func news(j job.Job, e *events.Entry) (notes []string) {
	var before events.Position
	if e.Revision > 1 {
		before = j.Log[e.Revision-2].Position
	}
	if f := j.Failover; e.Type == "failed_over" {
		notes = append(notes, fmt.Sprintf("from %s to %s", f.From, f.To))
	}
	if p := j.Place; p != nil && (before.Place == nil || *before.Place != *p) {
		notes = append(notes, fmt.Sprintf("ticket %d, %s", p.Ticket, cause(p.Reason, p.Message)))
	}
	if a := e.Attempt; a != nil && j.Submission.Region != "" {
		notes = append(notes, strings.TrimSuffix("in "+a.Region+" for "+a.FailoverFrom, " for "))
	}
	if s := e.Saved; s != nil {
		notes = append(notes, strings.TrimSpace(string(s.On)+" "+cmp.Or(s.Snapshot, &events.Snapshot{}).ID))
	}
	if e.Seal != nil {
		notes = append(notes, e.Seal.Envelope.Digest)
	}
	if e.Action != nil && e.Action.Unsure {
		notes = append(notes, "unsure")
	}
	if o := j.Outcome; o != nil && (before.Outcome == nil || *before.Outcome != *o) {
		notes = append(notes, strings.TrimSpace(fmt.Sprintf("ends %s %s", o.State, cause(o.Reason, o.Message))))
	}
	if e.Release != nil && !e.Release.Confirmed {
		notes = append(notes, "teardown unconfirmed")
	}
	if j.Wait != nil && (j.Turn == e.Revision || e.Type == "held_up") {
		notes = append(notes, fmt.Sprintf("for %s %q", j.Wait.For, j.Wait.Why))
	}
	return notes
}

func cause(reason events.Reason, message string) string {
	if message == "" {
		return string(reason)
	}
	return strings.TrimSpace(fmt.Sprintf("%s %q", reason, message))
}

func describeOrder(o *work.Order) string {
	a := o.Assignment
	text := fmt.Sprintf("order %s/%d: %s", a.Executor, a.Epoch, a.Task.Kind)
	if a.Task.Kind == events.TaskRelease {
		return text
	}
	if a.Task.Kind == events.TaskRun {
		text += fmt.Sprintf(" %s.%d", o.Step.Name, a.Task.Try)
	}
	if layers := digests(slices.Concat(o.Setup, o.Steps)); len(layers) > 0 {
		text += " on " + strings.Join(layers, "+")
	}
	if o.Whole && a.Task.Kind == events.TaskRun {
		text += ", whole"
	}
	for _, step := range slices.Sorted(maps.Keys(o.Replies)) {
		text += fmt.Sprintf(", %s=%s", step, o.Replies[step])
	}
	if len(o.Granted) > 0 {
		text += ", granted " + strings.Join(o.Granted, " ")
	}
	for _, hook := range o.OnResume {
		text += fmt.Sprintf(", first %s.%d", hook.Step.Name, hook.Try)
	}
	if a.Stop {
		text += ", stopped"
	}
	return text
}

func digests(blobs []events.Blob) (all []string) {
	for _, b := range blobs {
		all = append(all, b.Digest)
	}
	return all
}

func describeStatus(s events.Status) []string {
	lines := []string{fmt.Sprintf("   %s, attempt %d, diff %t %s", s.State, s.Attempt, s.Diff != nil, cause(s.Reason, s.Message))}
	for _, step := range slices.Concat(s.Setup, s.Steps, s.Checks) {
		line := fmt.Sprintf("   %s: %s %s", step.Name, step.State, step.Reason)
		if step.Tries > 1 {
			line = fmt.Sprintf("%s, %d tries", strings.TrimRight(line, " "), step.Tries)
		}
		lines = append(lines, line)
	}
	for _, a := range s.Actions {
		lines = append(lines, fmt.Sprintf("   write %s (%s), try %d: %s", a.Step, a.Name, a.Try, a.Outcome))
	}
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " ")
	}
	return lines
}
