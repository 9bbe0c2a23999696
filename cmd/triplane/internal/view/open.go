package view

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/triplane-run/triplane/cmd/triplane/internal/openjob"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

// open adds what an open step has to a job's summary.
func (s *Screen) open(status events.Status) {
	o := status.Open
	if o == nil {
		return
	}
	if o.Commands > 0 {
		s.Say(Plain, "  commands  %d: triplane sandbox ps -a %s", o.Commands, status.ID)
	}
	if o.RolledBack > 0 {
		s.Say(Yellow, "  undone    the changes of %d of them, which were lost with an executor", o.RolledBack)
	}
	for _, change := range o.Network {
		s.Say(Plain, "  network   %s", networkChange(change))
	}
	if !o.Closed && !o.ExpiresAt.IsZero() {
		s.Say(Plain, "  expires   %s", When(o.ExpiresAt))
	}
}

// commands shows those of an open step. Live, each is shown once it has ended, so that their output does not mix.
func (f *Follower) commands(ctx context.Context, s events.Status, live bool) error {
	if live && s.Ready() && f.first("open") {
		f.Screen.Say(Bold, "» step %s is open: triplane sandbox exec %s -- COMMAND, or triplane sandbox close %[2]s", s.Open.Step, s.ID)
	}
	if len(f.shown) >= s.Open.Commands {
		return nil
	}
	commands, err := f.Client.Commands(ctx, s.ID)
	if err != nil {
		return err
	}
	streams := client.Streams{Stdout: f.Screen.Through(f.Stdout), Stderr: f.Screen.Through(f.Stderr)}
	for _, c := range commands {
		if f.shown[c.Number] || live && c.End == nil {
			continue
		}
		f.shown[c.Number] = true
		f.Screen.Say(Bold, "» command %d, %s: %.200s", c.Number, c.State, CommandLine(c.Command))
		if _, err := f.Client.Poll(ctx, s.ID, c.Number, streams); err != nil {
			return err
		}
	}
	return nil
}

func networkChange(change events.NetworkChange) string {
	if change.Narrow == nil {
		return "widened by " + strings.Join(change.Widen, ", ")
	}
	var rules []string
	for _, rule := range change.Narrow.Allow {
		rules = append(rules, rule.String())
	}
	return "narrowed to " + cmp.Or(strings.Join(rules, ", "), "nothing")
}

// Sandboxes prints a table of open jobs and persistent sandboxes.
func Sandboxes(w io.Writer, rows []openjob.Row) error {
	table := newTable(w, "KEY", "JOB", "NAME", "STATE", "COMMANDS", "SNAPSHOT", "CHANGED")
	for _, r := range rows {
		table.row(r.Key, r.Job, r.Name, r.State, strconv.Itoa(r.Commands), r.Snapshot, When(r.UpdatedAt))
	}
	return table.Flush()
}

// Commands prints a table of an open job's commands.
func Commands(w io.Writer, commands []events.CommandStatus) error {
	table := newTable(w, "N", "STATE", "EXIT", "BY", "SENT", "COMMAND")
	for _, c := range commands {
		state, exit := string(c.State), ""
		if c.RolledBack {
			state += ", undone"
		}
		if c.End != nil && c.End.ExitCode != nil {
			exit = strconv.Itoa(*c.End.ExitCode)
		}
		table.row(strconv.Itoa(c.Number), state, exit, c.By, When(c.SentAt), fmt.Sprintf("%.100s", CommandLine(c.Command)))
	}
	return table.Flush()
}

// CommandLine says in one line what a command of an open step asked.
func CommandLine(c events.Command) string {
	switch {
	case c.Exec != nil:
		return strings.ReplaceAll(c.Exec.Run.String(), "\n", `\n`)
	case c.Write != nil:
		return "(write) " + c.Write.Path
	case c.Read != nil:
		return "(read) " + c.Read.Path
	default:
		return ""
	}
}
