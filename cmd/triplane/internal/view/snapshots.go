package view

import (
	"fmt"
	"io"
	"strings"

	"github.com/triplane-run/triplane/pkg/events"
)

// Snapshots prints a table of them.
func Snapshots(w io.Writer, snapshots []events.Snapshot) error {
	table := newTable(w, "ID", "SANDBOX", "OWNER", "REGION", "SIZE", "ADDED", "CREATED", "EXPIRES", "FLAGGED")
	for _, s := range snapshots {
		table.row(s.ID, s.Sandbox, s.Owner, s.Region, Bytes(s.Size), Bytes(s.Added), When(s.CreatedAt), When(s.ExpiresAt), suspects(s))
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
