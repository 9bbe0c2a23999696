package view

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
)

// table writes columns under a heading. No cell can break its row, whoever wrote it.
type table struct{ *tabwriter.Writer }

func newTable(w io.Writer, headings ...string) table {
	t := table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	t.row(headings...)
	return t
}

// row shows an empty cell as a dash, so that a script finds each column in its place.
func (t table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = Text(cmp.Or(cell, "-"))
	}
	fmt.Fprintln(t, strings.Join(cells, "\t"))
}

// When gives a time by the user's clock, and nothing for the zero time.
func When(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}
