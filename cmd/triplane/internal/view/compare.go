package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/triplane-run/triplane/pkg/summary"
)

// Comparison gives the verdict, each difference, and then a table. The runs were read from sources.
func (s *Screen) Comparison(c *summary.Comparison, sources []string) {
	colour := Yellow
	if c.Comparable {
		colour = Green
	}
	s.Say(colour, "%s", c.Verdict)
	for _, run := range c.Runs {
		some(s, run.Signature.Problems, func(problem string) { s.Say(Red, "  ✗ %s: %s", run.Label, brief(problem, 200)) })
	}
	var aspect summary.Aspect
	for _, d := range c.Differences {
		if d.Aspect != aspect {
			aspect = d.Aspect
			s.Say(Plain, "")
			if aspect == summary.Other {
				s.Say(Bold, "Other differences, which do not count against that")
			} else {
				s.Say(Bold, "Differences in %s", aspect.Words())
			}
		}
		s.Say(Plain, "  %s", brief(d.Name, 100))
		for i, value := range told(d.Values) {
			s.Say(Plain, "    %s  %s", c.Runs[i].Label, value)
		}
	}
	s.Say(Plain, "")
	s.sideBySide(c, sources)
	if len(c.Caveats) > 0 {
		s.Say(Plain, "")
	}
	for _, caveat := range c.Caveats {
		s.Say(Dim, "%s", caveat)
	}
}

// told writes values so that those which differ look different: long ones from near where they part, and quoted if
// they hold what would not show.
func told(values []summary.Given) []string {
	const most, lead = 120, 30
	var texts [][]rune
	for _, v := range values {
		if !v.Unset && !v.Unknown {
			texts = append(texts, []rune(v.Value))
		}
	}
	skip := 0
	if slices.ContainsFunc(texts, func(text []rune) bool { return len(text) > most }) && len(texts) > 1 {
		for !slices.ContainsFunc(texts, func(text []rune) bool { return skip >= len(text) || text[skip] != texts[0][skip] }) {
			skip++
		}
		skip = max(skip-lead, 0)
	}
	words := make([]string, len(values))
	for i, v := range values {
		switch {
		case v.Unset:
			words[i] = "(not set)"
		case v.Unknown:
			words[i] = "(" + brief(v.Value, most) + ")"
		default:
			words[i] = excerpt([]rune(v.Value), skip, most)
		}
	}
	return words
}

func excerpt(value []rune, skip, most int) string {
	end := min(len(value), skip+most)
	text := string(value[skip:end])
	unprintable := strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) })
	if unprintable || text == "" || text[0] == '(' || text != brief(text, most) {
		text = strconv.Quote(text)
	}
	if skip > 0 {
		text = "…" + text
	}
	if end < len(value) {
		text += "…"
	}
	return text
}

func (s *Screen) sideBySide(c *summary.Comparison, sources []string) {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	// A row with nothing in it is left out.
	row := func(name string, cell func(i int, run summary.ComparedRun) string) {
		cells, filled := []string{brief(name, 56)}, false
		for i, run := range c.Runs {
			content := brief(cell(i, run), 40)
			cells, filled = append(cells, cmp.Or(content, "-")), filled || content != ""
		}
		if filled {
			fmt.Fprintln(table, strings.Join(cells, "\t"))
		}
	}
	row("", func(_ int, r summary.ComparedRun) string { return r.Label })
	row("job", func(_ int, r summary.ComparedRun) string { return r.ID })
	row("folder", func(i int, r summary.ComparedRun) string { return unless(sources[i] == r.ID, sources[i]) })
	row("name", func(_ int, r summary.ComparedRun) string { return r.Name })
	row("model", func(_ int, r summary.ComparedRun) string { return r.Model })
	row("outcome", func(_ int, r summary.ComparedRun) string { return Ending(r.Outcome, r.WaitingFor) })
	for _, check := range c.Checks {
		row("check "+check.Name, func(i int, _ summary.ComparedRun) string { return checkCell(check.Results[i].Result) })
	}
	row("diff", func(_ int, r summary.ComparedRun) string { return diffCell(r) })
	row("time", func(_ int, r summary.ComparedRun) string { return unless(r.Time.CommandsOnly, Elapsed(r.Time.TotalMS)) })
	row("time queued", func(_ int, r summary.ComparedRun) string {
		return unless(r.Time.CommandsOnly, Elapsed(r.Time.QueuedMS))
	})
	row("time running", func(_ int, r summary.ComparedRun) string { return Elapsed(r.Time.RunningMS) })
	row("time waiting", func(_ int, r summary.ComparedRun) string {
		return unless(r.Time.WaitingMS == 0, Elapsed(r.Time.WaitingMS))
	})
	row("CPU time", func(_ int, r summary.ComparedRun) string { return Elapsed(r.Usage.CPUMS) })
	row("peak memory", func(_ int, r summary.ComparedRun) string { return Bytes(r.Usage.PeakMemoryBytes) })
	row("cost", func(_ int, r summary.ComparedRun) string {
		if r.Cost == nil {
			return unless(r.Time.CommandsOnly, "not priced")
		}
		return Money(r.Cost)
	})
	row("requests allowed", func(_ int, r summary.ComparedRun) string { return decisionsCell(r, r.Allowed) })
	row("requests denied", func(_ int, r summary.ComparedRun) string { return decisionsCell(r, r.Denied) })
	const mostDenials = 20
	for _, d := range c.Denials[:min(len(c.Denials), mostDenials)] {
		name := fmt.Sprintf("denied %s (%s)", brief(summary.Destination(d.Host, d.Port), 28), cmp.Or(string(d.Reason), "unlisted"))
		row(name, func(i int, r summary.ComparedRun) string { return decisionsCell(r, d.Counts[i]) })
	}
	row("risks", func(_ int, r summary.ComparedRun) string { return strconv.Itoa(r.Risks) })
	row("signature", func(_ int, r summary.ComparedRun) string { return string(r.Signature.State) })
	_ = table.Flush() // a Builder never fails
	colour := Bold
	for line := range strings.Lines(text.String()) {
		s.Say(colour, "%s", strings.TrimSuffix(line, "\n"))
		colour = Plain
	}
	if more := len(c.Denials) - mostDenials; more > 0 {
		s.Say(Dim, "--json has the denials of %s", summary.Count(more, "more destination"))
	}
}

func unless(empty bool, text string) string {
	if empty {
		return ""
	}
	return text
}

func checkCell(r *summary.Result) string {
	if r == nil {
		return ""
	}
	return Result(*r) + unless(r.Tries == 0, ", "+Elapsed(r.ElapsedMS))
}

func decisionsCell(r summary.ComparedRun, n int) string {
	if r.Unobserved && n == 0 {
		return "not observed"
	}
	return strconv.Itoa(n)
}

func diffCell(r summary.ComparedRun) string {
	if r.Diff == nil {
		return "not taken"
	}
	return fmt.Sprintf("%s, +%d -%d", summary.Count(r.Diff.Files, "file"), r.Diff.Added, r.Diff.Removed) + unless(!r.OutOfScope, ", out of scope")
}
