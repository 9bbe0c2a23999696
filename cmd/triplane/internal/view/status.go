package view

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/events"
)

// Status describes a job, step by step.
func (s *Screen) Status(status events.Status) {
	for _, stage := range stages(status) {
		for _, step := range stage.steps {
			colour, mark := markOf(step)
			s.Say(colour, "%s %-5s %s", mark, stage.name, outcomeOf(step))
		}
	}
	for _, warning := range status.Warnings {
		s.Warn(warning)
	}
	s.summary(status, true)
}

// Summary says where a job stands, what it left, and what can be done next.
func (s *Screen) Summary(status events.Status) { s.summary(status, false) }

// summary leaves out, unless it is full, what goes without saying for whoever has just run the job.
func (s *Screen) summary(status events.Status, full bool) {
	s.Blocked(status.Blocked)
	colour := Yellow
	if status.State.Final() {
		colour = Red
	}
	if status.State == events.Succeeded {
		colour = Green
	}
	s.Say(colour, "%s", Headline(status))

	if full && status.SubmittedBy != "" {
		s.Say(Plain, "  by        %s", status.SubmittedBy)
	}
	s.placement(status, full)
	s.lineage(status.Sandbox)
	id := status.ID
	if d := status.Diff; d != nil && d.Files > 0 {
		s.Say(Plain, "  diff      %s: triplane diff %s", DiffStat(*d), id)
	}
	if len(status.Output) > 0 && string(status.Output) != "null" {
		s.Say(Plain, "  output    %.200s", status.Output)
	}
	for _, a := range status.Actions {
		s.Say(Plain, "  action    %s: %s", a.Name, ActionOutcome(a))
	}
	if status.EvidenceDigest != "" {
		s.Say(Plain, "  evidence  %s", status.EvidenceDigest)
	}
	failed := slices.IndexFunc(status.Checks, func(c events.StepStatus) bool { return c.Reason != "" && !c.Optional })
	s.open(status)
	switch {
	case status.Open != nil && !status.Open.Closed && !status.WaitingFor.Person():
		s.Say(Plain, "  next      triplane sandbox exec %s -- COMMAND, or triplane sandbox close %[1]s", id)
	case status.WaitingFor == events.ForApproval && failed >= 0:
		s.Say(Plain, "  next      triplane rerun %s %s, or triplane reject %[1]s", id, status.Checks[failed].Name)
	case status.WaitingFor == events.ForApproval:
		s.Say(Plain, "  next      triplane approve %s, or triplane reject %[1]s", id)
	case status.WaitingFor == events.ForResolution && status.Actions[len(status.Actions)-1].Outcome == events.Held:
		s.Say(Plain, "  next      triplane resolve %s --retry, once the config is right", id)
	case status.WaitingFor == events.ForResolution:
		s.Say(Plain, "  next      triplane resolve %s --done, or --retry", id)
	}
}

// Headline is a job's state in one line.
func Headline(status events.Status) string {
	line := fmt.Sprintf("job %s", status.ID)
	if status.Name != "" {
		line += fmt.Sprintf(" (%s)", status.Name)
	}
	line += ": " + string(status.State)
	if status.WaitingFor != "" {
		line += " for " + string(status.WaitingFor)
	}
	if status.Reason != "" && string(status.Reason) != string(status.State) {
		line += ", " + string(status.Reason)
	}
	if rest, repeats := strings.CutPrefix(status.Message, string(status.State)+" "); repeats {
		line += " " + rest
	} else if status.Message != "" {
		line += ": " + status.Message
	}
	return line
}

// DiffStat is the size of a diff in words.
func DiffStat(d events.DiffStat) string {
	files := "files"
	if d.Files == 1 {
		files = "file"
	}
	return fmt.Sprintf("%d %s changed, +%d -%d", d.Files, files, d.Added, d.Removed)
}

// ActionOutcome says what became of a write.
func ActionOutcome(a events.Action) string {
	if a.Outcome == "" {
		return "writing to " + a.Intent.Target
	}
	return fmt.Sprintf("%s, %s", a.Outcome, a.Detail)
}

// List prints a table of jobs.
func List(w io.Writer, jobs []events.Status) error {
	table := newTable(w, "ID", "NAME", "STATE", "REASON", "CREATED")
	for _, s := range jobs {
		table.row(s.ID, s.Name, string(s.State), cmp.Or(string(s.Reason), string(s.WaitingFor)), When(s.CreatedAt))
	}
	return table.Flush()
}
