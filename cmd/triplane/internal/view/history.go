package view

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/triplane-run/triplane/pkg/events"
)

// History prints a job's log, one entry a line.
func (s *Screen) History(log []events.Entry) {
	show := s.Chronicle()
	for _, e := range log {
		show(e)
	}
}

// Chronicle returns what prints a log as History does, entry by entry.
func (s *Screen) Chronicle() func(events.Entry) {
	var outcome *events.Outcome
	return func(e events.Entry) {
		details := facts(e)
		if now := e.Position.Outcome; now != nil && (outcome == nil || *now != *outcome) {
			details = append(details, "outcome "+cmp.Or(string(now.Reason), string(now.State)))
			outcome = now
		}
		if w := e.Position.Wait; w != nil && e.Position.Turn == e.Revision {
			details = append(details, "waits for "+string(w.For))
		}
		s.Say(Plain, "%3d  %s  %-17s %s", e.Revision, e.Time.Local().Format("2006-01-02 15:04:05.000"), e.Type, strings.Join(details, "; "))
	}
}

func facts(e events.Entry) []string {
	var all []string
	add := func(format string, args ...any) { all = append(all, fmt.Sprintf(format, args...)) }
	if r := e.Request; r != nil {
		add("by %s%s", r.By, subjectOf(r))
	}
	if a := e.Attempt; a != nil {
		add("epoch %d to %s, on %s, in %s", a.Epoch, a.Executor, a.Driver, a.Region)
	}
	if f := e.Position.Failover; e.Type == "failed_over" && f != nil {
		add("from %s to %s", f.From, f.To)
	}
	if p := e.Position.Place; p != nil && e.Request == nil {
		add("%s", p.Message)
	}
	switch run := e.Run; {
	case run != nil && run.Failure != nil:
		add("%s, try %d: %s", run.Name, run.Try, run.Failure.Message)
	case run != nil:
		add("%s, try %d: succeeded", run.Name, run.Try)
	case e.Release != nil && e.Release.Fault != nil:
		add("%s", e.Release.Fault.Message)
	}
	if e.Result != nil {
		add("%s", DiffStat(e.Result.Diff))
	}
	if e.Seal != nil {
		add("%s", e.Seal.Envelope.Digest)
	}
	if a := e.Action; a != nil {
		add("%s, try %d: %s", a.Name, a.Try, ActionOutcome(*a))
	}
	if c := e.Cleanup; c != nil {
		add("sandboxes %s, grants %s, workspace %s", c.Sandboxes, c.Grants, c.Workspace)
	}
	if e.Receipt != nil {
		add("receipt %s", e.Receipt.Digest)
	}
	return all
}

func subjectOf(r *events.Request) string {
	var subject string
	switch review := cmp.Or(r.Approve, r.Reject); {
	case review != nil:
		subject = strings.TrimSpace(review.Digest + " " + review.Comment)
	case r.Cancel != nil:
		subject = r.Cancel.Comment
	case r.Rerun != nil:
		subject = r.Rerun.Check
	case r.Signal != nil:
		subject = r.Signal.Name
	}
	if subject == "" {
		return ""
	}
	return ": " + subject
}
