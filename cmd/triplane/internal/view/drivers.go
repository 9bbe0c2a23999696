package view

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/events"
)

// Profiles prints what each driver can do, and why any is absent. Executors that are alike in that share a paragraph.
func Profiles(w io.Writer, executors []events.Executor) {
	var order []string
	alike := map[string][]string{}
	for _, e := range executors {
		var text strings.Builder
		line := func(head, rest string) { fmt.Fprintf(&text, "  %-8s %s\n", Text(head), Text(rest)) }
		for _, d := range e.Drivers {
			line(d.Name, fmt.Sprintf("class %s, on %s, for %s/%s", d.Isolation, d.Runtime, d.OS, d.Arch))
			for _, fact := range append(abilities(d), Shortcomings(d)...) {
				line("", fact)
			}
		}
		for _, d := range e.Absent {
			line(d.Name, "absent: "+d.Reason)
		}
		if alike[text.String()] == nil {
			order = append(order, text.String())
		}
		alike[text.String()] = append(alike[text.String()], e.Name)
	}
	for _, text := range order {
		fmt.Fprintf(w, "\nDrivers of %s:\n%s", Text(strings.Join(alike[text], ", ")), text)
	}
}

func abilities(d events.Driver) []string {
	var bounds []string
	bound := func(set bool, format string, value any) {
		if set {
			bounds = append(bounds, fmt.Sprintf(format, value))
		}
	}
	bound(d.Largest.CPU > 0, "%v cpu", d.Largest.CPU)
	bound(d.Largest.Memory > 0, "%v of memory", d.Largest.Memory)
	bound(d.Largest.Disk > 0, "%v of disk", d.Largest.Disk)
	bound(d.Largest.Processes > 0, "%v processes", d.Largest.Processes)
	bound(d.LongestRun > 0, "%v a sandbox", d.LongestRun)
	bound(d.Concurrency > 0, "%v at once", d.Concurrency)
	bound(len(d.Regions) > 0, "only in %v", strings.Join(d.Regions, " or "))
	gpu := "no GPU"
	if d.GPU {
		gpu = "a GPU"
	}
	return []string{
		"features: " + listOf(d.Features), "network: " + listOf(d.NetworkModes),
		fmt.Sprintf("bounds: %s; %s; billed %s", listOf(bounds), gpu, cmp.Or(d.Billing, "in a way that it does not state")),
	}
}

// Shortcomings lists what a driver cannot do, and why, and its caveats.
func Shortcomings(d events.Driver) (lines []string) {
	lacks := map[string][]string{}
	for _, feature := range slices.Sorted(maps.Keys(d.Missing)) {
		lacks[d.Missing[feature]] = append(lacks[d.Missing[feature]], string(feature))
	}
	for _, resource := range slices.Sorted(maps.Keys(d.Gaps)) {
		lacks[d.Gaps[resource]] = append(lacks[d.Gaps[resource]], "a limit on "+resource)
	}
	for kind, reason := range d.MissingRules {
		lacks[reason] = append(lacks[reason], "network rules with "+string(kind))
	}
	for reason, what := range lacks {
		lines = append(lines, fmt.Sprintf("lacks %s: %s", listOf(what), reason))
	}
	slices.Sort(lines)
	for _, caveat := range d.Caveats {
		lines = append(lines, "caveat: "+caveat)
	}
	return lines
}

func listOf[T ~string](words []T) string {
	var plain []string
	for _, word := range words {
		plain = append(plain, string(word))
	}
	return cmp.Or(strings.Join(plain, ", "), "none")
}
