package view

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
)

// Drives prints a table of drives.
func Drives(w io.Writer, drives []events.Drive) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "DRIVE\tUSED\tSIZE\tVERSION\tREGION\tCLASS\tS3\tEXPIRES\tHELD BY")
	for _, d := range drives {
		expires := ""
		if !d.ExpiresAt.IsZero() {
			expires = d.ExpiresAt.Local().Format(time.DateTime)
		}
		cells := []string{d.Name, Bytes(d.Used), d.Size.String(), fmt.Sprint(d.Version), d.Region, d.DataClass, d.S3, expires, holders(d)}
		for i, cell := range cells {
			cells[i] = Text(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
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
