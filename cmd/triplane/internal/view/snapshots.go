package view

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
)

// Snapshots prints a table of them.
func Snapshots(w io.Writer, snapshots []events.Snapshot) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tSANDBOX\tOWNER\tREGION\tSIZE\tADDED\tCREATED\tEXPIRES\tFLAGGED")
	for _, s := range snapshots {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", s.ID, s.Sandbox, Text(s.Owner), s.Region, Bytes(s.Size), Bytes(s.Added),
			s.CreatedAt.Local().Format(time.DateTime), s.ExpiresAt.Local().Format(time.DateTime), Text(suspects(s)))
	}
	return table.Flush()
}

func suspects(s events.Snapshot) string {
	if !s.Flagged {
		return "-"
	}
	var paths []string
	for _, suspect := range s.Suspects {
		paths = append(paths, fmt.Sprintf("%q", suspect.Path))
	}
	return strings.Join(paths, ", ")
}

func (s *Screen) lineage(l *events.Lineage) {
	if l == nil {
		return
	}
	if l.StartedFrom != nil {
		s.Say(Plain, "  from      %s of the sandbox %s", l.StartedFrom.ID, l.StartedFrom.Sandbox)
	}
	if l.Left != nil {
		s.Say(Plain, "  snapshot  %s of the sandbox %s, %s", l.Left.ID, l.Key, Bytes(l.Left.Size))
		if l.Left.Flagged {
			s.Warn("the snapshot holds something shaped like a secret, in " + suspects(*l.Left))
		}
	}
}
