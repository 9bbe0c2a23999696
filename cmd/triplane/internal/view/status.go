package view

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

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
	s.Summary(status)
}

// Summary says where a job stands, what it left, and what can be done next.
func (s *Screen) Summary(status events.Status) {
	s.Blocked(status.Blocked)
	colour := Yellow
	if status.State.Final() {
		colour = Red
	}
	if status.State == events.Succeeded {
		colour = Green
	}
	s.Say(colour, "%s", Headline(status))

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
	switch status.WaitingFor {
	case events.ForApproval:
		s.Say(Plain, "  next      triplane approve %s, or triplane reject %s", id, id)
	case events.ForResolution:
		s.Say(Plain, "  next      triplane resolve %s --done, or --retry", id)
	case events.ForSignal, events.ForSleep:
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

// Blocked lists what the gateway refused, each with the contract line that would allow it.
func (s *Screen) Blocked(blocked []events.Blocked) {
	for _, b := range blocked {
		line := "blocked " + b.Host
		if b.Port != 0 {
			line = "blocked " + net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
		}
		if b.Count > 1 {
			line += fmt.Sprintf(" %d times", b.Count)
		}
		line += " (" + b.Reason + ")"
		if b.Allow != "" {
			line += fmt.Sprintf("; to allow it: execution_plane.network.allow: [%q], or --allow %s", b.Allow, b.Allow)
		}
		s.Warn(line)
	}
}

// List prints a table of jobs.
func List(w io.Writer, jobs []events.Status) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tNAME\tSTATE\tREASON\tCREATED")
	for _, s := range jobs {
		reason := cmp.Or(string(s.Reason), string(s.WaitingFor), "-")
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", s.ID, Text(cmp.Or(s.Name, "-")), s.State, reason, s.CreatedAt.Local().Format(time.DateTime))
	}
	return table.Flush()
}
