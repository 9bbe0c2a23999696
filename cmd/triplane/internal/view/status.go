package view

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"slices"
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

// Blocked lists what the gateway refused, each with the reason and what would allow it.
func (s *Screen) Blocked(blocked []events.Blocked) {
	for _, b := range blocked {
		line := "blocked " + destination(b)
		if b.Count > 1 {
			line += fmt.Sprintf(" %d times", b.Count)
		}
		if b.Step != "" {
			line += " in step " + b.Step
		}
		if b.Method != "" {
			line += ", " + strings.TrimSpace(b.Method+" "+b.Path)
		}
		s.Warn(fmt.Sprintf("%s: %s (%s)", line, events.NetworkReason(b.Reason).Explain(), b.Reason))
		if remedy := remedy(b); remedy != "" {
			s.Say(Yellow, "  to allow it: %s", remedy)
		}
		if b.More > 0 {
			s.Warn(fmt.Sprintf("denials not shown: %d more; see network.jsonl in the evidence", b.More))
		}
	}
}

func destination(b events.Blocked) string {
	if b.Port == 0 {
		return b.Host
	}
	return net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
}

// remedy is empty where no setting would help, or none should be suggested.
func remedy(b events.Blocked) string {
	const offline = "checks default to deny_all, so list %q in this check's own network"
	switch reason := events.NetworkReason(b.Reason); {
	case b.Allow != "" && b.OfflineCheck:
		return fmt.Sprintf("execution_plane.network.allow: [%q]; "+offline+" too", b.Allow, b.Allow)
	case b.Allow != "":
		return fmt.Sprintf("execution_plane.network.allow: [%q], or --allow %s", b.Allow, b.Allow)
	case reason == events.NetNotInStep && b.OfflineCheck:
		return fmt.Sprintf(offline, destination(b))
	case reason == events.NetNotInStep:
		return fmt.Sprintf("cover %q, with the method and path, in this step's own network", destination(b))
	default:
		return remedies[reason]
	}
}

var remedies = map[events.NetworkReason]string{
	events.NetMethod:              "add the method to this host's rule, in execution_plane.network.allow and in the step's network",
	events.NetPath:                "add the path to this host's rule, in execution_plane.network.allow and in the step's network",
	events.NetPush:                "set execution_plane.authority.repository to write, or leave the push to an action",
	events.NetCredentialScope:     "widen the credential's host, methods or paths in the operator's config",
	events.NetCredentialPlainHTTP: "use https, or set the credential's plain_http in the operator's config",
	events.NetCredentialReadOnly:  "use a credential with repository: write, and give the contract that authority",
	events.NetCredentialRate:      "send fewer requests, or raise the credential's rate in the operator's config",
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
