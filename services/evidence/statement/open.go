package statement

import (
	"strconv"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

func open(j job.Job) *receipt.OpenStep {
	step, ok := j.Spec().OpenStep()
	if !ok {
		return nil
	}
	return &receipt.OpenStep{Step: step.Name, Commands: j.CommandCount(), Senders: j.Senders(), Network: j.NetworkChanges()}
}

// ofSent lists what the trace cannot show of an open step's commands.
func (l *riskList) ofSent(j job.Job) {
	some := func(code, format string, matches func(events.CommandStatus) bool) {
		var numbers []string
		for sent := range j.Commands(0) {
			if sent.End != nil && matches(sent) {
				numbers = append(numbers, strconv.Itoa(sent.Number))
			}
		}
		if len(numbers) > 0 {
			l.add(code, format+": %s", first(20, numbers))
		}
	}
	some("commands_lost", "commands were lost with their executor, and may have run in whole or in part",
		func(c events.CommandStatus) bool { return c.State == events.Lost })
	some("commands_rolled_back", "commands ran, but what they changed was lost before a checkpoint held it",
		func(c events.CommandStatus) bool { return c.RolledBack })
	some("output_cut", "commands printed more than log_size, and the rest is not kept",
		func(c events.CommandStatus) bool { return c.End.Stdout.Cut+c.End.Stderr.Cut > 0 })
	some("unrecorded_input", "commands were given input, of which only the digest is kept",
		func(c events.CommandStatus) bool { return c.End.Input.Size > 0 })
}
