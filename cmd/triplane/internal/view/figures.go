package view

import (
	"fmt"
	"strings"
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/summary"
)

// Elapsed writes milliseconds no finer than people read them.
func Elapsed(ms int64) string {
	switch d := time.Duration(ms) * time.Millisecond; {
	case d < time.Second:
		return fmt.Sprintf("%dms", ms)
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	default:
		return contract.Duration(d.Round(time.Second)).String()
	}
}

// Timing says where a job's time went.
func Timing(t summary.Timing) string {
	if t.CommandsOnly {
		return Elapsed(t.RunningMS) + " in commands"
	}
	return fmt.Sprintf("%s: %s queued, %s running, %s waiting", Elapsed(t.TotalMS), Elapsed(t.QueuedMS), Elapsed(t.RunningMS), Elapsed(t.WaitingMS))
}

// Money writes a cost.
func Money(c *events.Cost) string { return amount(c.Amount) + " " + c.Currency }

// Ending says how a job ended, without its message, or what it waits for.
func Ending(o *events.Outcome, wait events.WaitKind) string {
	switch {
	case o == nil && wait != "":
		return "waiting for " + string(wait)
	case o == nil:
		return "not ended"
	case o.Reason == "" || string(o.Reason) == string(o.State):
		return string(o.State)
	default:
		return fmt.Sprintf("%s, %s", o.State, o.Reason)
	}
}

// Result says what came of a command, such as "failed, exit 1".
func Result(r summary.Result) string {
	words := []string{string(r.State)}
	if r.State == events.Succeeded && r.Stage == events.StageCheck {
		words[0] = "passed"
	}
	if r.ExitCode != nil && *r.ExitCode != 0 {
		words = append(words, fmt.Sprintf("exit %d", *r.ExitCode))
	}
	if r.Tries > 1 {
		words = append(words, fmt.Sprintf("try %d", r.Tries))
	}
	if r.Cached {
		words = append(words, "cached")
	}
	if r.Optional {
		words = append(words, "optional")
	}
	return strings.Join(words, ", ")
}

// brief makes what a job wrote one short line. Runs of spaces go too, or it could wrap into a line that looks like ours.
func brief(text string, most int) string {
	runes := []rune(strings.Join(strings.Fields(Text(text)), " "))
	if len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return string(runes)
}
