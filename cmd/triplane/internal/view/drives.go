package view

import (
	"fmt"
	"io"

	"github.com/triplane-run/triplane/pkg/events"
)

// Drives prints a table of drives.
func Drives(w io.Writer, drives []events.Drive) error {
	table := newTable(w, "DRIVE", "USED", "SIZE", "VERSION", "REGION", "CLASS", "S3", "EXPIRES", "HELD BY")
	for _, d := range drives {
		table.row(d.Name, Bytes(d.Used), d.Size.String(), fmt.Sprint(d.Version), d.Region, d.DataClass, d.S3, When(d.ExpiresAt), holders(d))
	}
	return table.Flush()
}

func holders(d events.Drive) string {
	switch {
	case d.Writer != "":
		return d.Writer + " (writing)"
	case len(d.Readers) == 1:
		return d.Readers[0] + " (reading)"
	case len(d.Readers) > 1:
		return fmt.Sprint(len(d.Readers), " readers")
	}
	return ""
}
