package view

import (
	"bufio"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// Review shows what an approval would cover.
func (s *Screen) Review(status events.Status, run receipt.Run) {
	const shown = 40
	s.Say(Bold, "%s", Headline(status))
	for _, host := range status.Wait.Hosts {
		s.Say(Yellow, "  grants    %s, to the step %s alone", host, status.Wait.Step)
	}
	if d := run.Diff; d != nil && d.Files > 0 {
		s.Say(Plain, "  diff      %s: triplane diff %s", DiffStat(d.DiffStat), status.ID)
		for _, c := range d.Changes[:min(len(d.Changes), shown)] {
			s.Say(Plain, "              %-8s %s", c.Kind, c.Path)
		}
		if len(d.Changes) > shown {
			s.Say(Plain, "              and %d more", len(d.Changes)-shown)
		}
	}
	if len(run.Artifacts) > 0 {
		s.Say(Plain, "  artifacts %d: triplane artifact %s", len(run.Artifacts), status.ID)
	}
	if len(run.Output) > 0 {
		s.Say(Plain, "  output    %.1000s", run.Output)
	}
	for _, step := range slices.Sorted(maps.Keys(run.Replies)) {
		if reply := run.Replies[step]; string(reply) != "null" {
			s.Say(Plain, "  received  %s: %.1000s", step, reply)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(run.Actions)) {
		s.Say(Plain, "  action    %s: %s", name, run.Actions[name].Target)
	}
	s.sandbox(status, false)
	for _, check := range status.Checks {
		colour, _ := markOf(check)
		s.Say(colour, "  check     %s", outcomeOf(check))
	}
	for _, b := range run.Blocked {
		s.Say(Yellow, "  blocked   %s, in %s (%s)", b.Host, b.Step, b.Reason)
	}
	for _, risk := range run.Risks {
		if risk.SelfReported {
			risk.Message += " (self-reported)"
		}
		s.Say(Yellow, "  risk      %s", risk.Message)
	}
	s.Say(Plain, "  evidence  %s", status.EvidenceDigest)
}

// Confirm asks a person, if there is one. A script has already said what it wants.
func (s *Screen) Confirm(in *os.File, question string) bool {
	if !isTerminal(s.out) || !isTerminal(in) {
		return true
	}
	fmt.Fprintf(s.out, "%s [y/N] ", question)
	answer, _ := bufio.NewReader(in).ReadString('\n')
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}
