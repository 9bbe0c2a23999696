package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/summary"
)

// listed is how many of a kind a summary shows.
const listed = 10

// Evidence sums up a job that has a seal.
func (s *Screen) Evidence(sum *summary.Summary) {
	line, colour := "job "+sum.ID, Yellow
	if sum.Name != "" {
		line += " (" + brief(sum.Name, 60) + ")"
	}
	line += ": " + Ending(sum.Outcome, sum.WaitingFor)
	if o := sum.Outcome; o != nil {
		if colour = Red; o.State == events.Succeeded {
			colour = Green
		}
		if o.Message != "" {
			line += ": " + o.Message
		}
	}
	s.Say(colour, "%s", brief(line, 300))
	s.Signature(sum.Evidence.Signature)
	s.circumstances(sum)
	s.changes(sum.Diff)
	for _, check := range sum.Checks {
		colour, _ := markOf(events.StepStatus{State: check.State, Optional: check.Optional})
		s.entry(colour, "check", "%s: %s", check.Name, Result(check))
	}
	if n := len(sum.Artifacts); n > 0 {
		s.entry(Plain, "artifacts", "%d", n)
	}
	if sum.Network.Unobserved {
		s.entry(Yellow, "network", "not observed by its driver, so there may have been denials")
	} else {
		s.entry(Plain, "network", "%d allowed, %d denied", sum.Network.Allowed, sum.Network.Denied)
	}
	some(s, sum.Network.Denials(), func(r summary.Requests) {
		request := strings.TrimSpace(r.Method + " " + summary.Destination(r.Host, r.Port) + brief(r.Path, 60))
		s.entry(Yellow, "denied", "%s, %s in %s: %s", request, summary.Count(r.Count, "time"), r.Step, r.Why)
	})
	some(s, sum.Risks, func(r events.Risk) {
		if r.SelfReported {
			r.Message = "the job says: " + r.Message
		}
		s.entry(Yellow, "risk", "%s", r.Message)
	})
	s.decisions(sum)
	some(s, sum.Evidence.Missing, func(what string) { s.entry(Red, "missing", "%s", what) })
	if sum.Evidence.Behind {
		s.entry(Yellow, "behind", "the job has run more since this was sealed")
	}
	s.entry(Plain, "evidence", "%s", sum.Evidence.Digest)
}

// Signature says whether evidence holds.
func (s *Screen) Signature(signature summary.Signature) {
	switch {
	case signature.State == summary.Broken:
		some(s, signature.Problems, func(problem string) { s.Say(Red, "✗ the evidence does not hold: %s", brief(problem, 200)) })
	case signature.State != summary.Verified:
		s.Say(Yellow, "? the signatures were not checked: give the public key with --key")
	case signature.Whole:
		s.Say(Green, "✓ the signatures hold, and every file is as it was sealed")
	default:
		s.Say(Green, "✓ the signatures hold, says the server; to check them and every file here, give --key")
	}
}

func (s *Screen) entry(c Colour, name, format string, args ...any) {
	s.Say(c, "  %-9s %s", name, brief(fmt.Sprintf(format, args...), 200))
}

func some[T any](s *Screen, items []T, show func(T)) {
	for _, item := range items[:min(len(items), listed)] {
		show(item)
	}
	if more := len(items) - listed; more > 0 {
		s.entry(Dim, "", "and %d more", more)
	}
}

func (s *Screen) circumstances(sum *summary.Summary) {
	if sum.SubmittedBy != "" {
		s.entry(Plain, "by", "%s, at %s", sum.SubmittedBy, When(sum.SubmittedAt))
	}
	if commit := sum.Fact(summary.Commit, "commit"); commit != "" {
		s.entry(Plain, "commit", "%s", commit)
	}
	if model := sum.Fact(summary.Model, "model"); model != "" {
		s.entry(Plain, "model", "%s", model)
	}
	if n := len(sum.Attempts); n > 0 {
		last := sum.Attempts[n-1]
		s.entry(Plain, "sandbox", "%s, class %s, in %s", last.Driver, last.Isolation, last.Region)
	}
	s.entry(Plain, "time", "%s", Timing(sum.Time))
	if sum.Cost != nil {
		s.entry(Plain, "cost", "%s", Money(sum.Cost))
	}
}

func (s *Screen) changes(diff *summary.Changes) {
	switch {
	case diff == nil:
		s.entry(Plain, "diff", "not taken")
		return
	case len(diff.Breaches) > 0:
		s.entry(Red, "diff", "%s, out of scope: %s", DiffStat(diff.DiffStat), diff.Breaches[0])
	case diff.Scoped:
		s.entry(Plain, "diff", "%s, within scope", DiffStat(diff.DiffStat))
	default:
		s.entry(Plain, "diff", "%s", DiffStat(diff.DiffStat))
	}
	if diff.Withheld {
		s.entry(Red, "withheld", "the patch holds a secret")
	}
	// A long list must not push what is out of scope out of sight.
	outside := slices.DeleteFunc(slices.Clone(diff.Changes), func(c summary.ChangedFile) bool { return !c.OutOfScope })
	inside := slices.DeleteFunc(slices.Clone(diff.Changes), func(c summary.ChangedFile) bool { return c.OutOfScope })
	some(s, append(outside, inside...), func(c summary.ChangedFile) {
		if c.From != "" {
			c.Path = c.From + " -> " + c.Path
		}
		if c.OutOfScope {
			s.entry(Red, "", "out of scope: %s %s", c.Kind, c.Path)
		} else {
			s.entry(Plain, "", "%s %s", c.Kind, c.Path)
		}
	})
}

func (s *Screen) decisions(sum *summary.Summary) {
	for _, review := range sum.Reviews {
		verb, earlier := "rejected", ""
		if review.Approved {
			verb = "approved"
		}
		if review.Digest != sum.Evidence.Digest {
			earlier = ", an earlier seal"
		}
		s.entry(Plain, verb, "by %s, at %s%s", review.By, When(review.Time), earlier)
	}
	for _, action := range sum.Actions {
		s.entry(Plain, "action", "%s: %s, %s", action.Name, action.Outcome, action.Detail)
	}
	if c := sum.Cleanup; c != nil {
		some(s, c.Unconfirmed, func(what string) { s.entry(Yellow, "cleanup", "not confirmed: %s", what) })
	}
}
