package machine

import (
	"reflect"
	"slices"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// shut says why the job takes nothing for an open step, if it does not.
func (d *decision) shut() *events.Error {
	switch _, open := d.Spec().OpenStep(); {
	case !open:
		return events.Refuse(events.Conflict, "the job has no open step")
	case d.Outcome != nil:
		return events.Refuse(events.Conflict, "it is too late: the job's outcome is %s", d.Outcome.State)
	case d.Opening.Expired || passed(expiry(d.Job), d.now):
		return events.Refuse(events.Conflict, "it is too late: the sandbox's max_lifetime is up")
	case d.Opening.Closed:
		return events.Refuse(events.Conflict, "the job is closed")
	default:
		return nil
	}
}

// command logs a command before anything runs it.
func (d *decision) command(r *events.Request) *events.Error {
	if earlier, repeated := d.CommandOf(r); repeated {
		if !reflect.DeepEqual(earlier.Command, *r.Command) {
			return events.Refuse(events.Conflict, "the key %q belongs to command %d, which differs from this one", r.ID, earlier.Number)
		}
		return nil
	}
	if refusal := d.shut(); refusal != nil {
		return refusal
	}
	if refusal := r.Command.Check(); refusal != nil {
		return refusal
	}
	switch {
	case d.late():
		return events.Refuse(events.Conflict, "it is too late: the time for that is over")
	case len(d.Wanted) > 0 || d.Wait != nil && d.Wait.For.Person():
		return events.Refuse(events.Conflict, "the job takes no command until a reviewer has answered")
	case d.CommandCount() >= events.MaxCommands:
		return events.Refuse(events.Conflict, "the job has had %d commands, which is the most: close it", events.MaxCommands)
	case len(d.Unfinished()) >= events.MaxUnfinished:
		refusal := events.Refuse(events.RateLimited, "%d commands wait or run, which is the most: end one first", events.MaxUnfinished)
		refusal.RetryAfter = 1
		return refusal
	}
	d.entry.Request = r
	d.record("command_sent")
	if d.awaits(events.ForCommand) {
		d.advance()
	}
	return nil
}

func commandVerdict(j job.Job, r *events.Request) (v work.Verdict) {
	if command, ok := j.CommandOf(r); ok {
		v.Command = &command
	}
	if j.Live() {
		v.Executor = j.Assignment.Executor
	}
	return v
}

// steer takes the requests for an open step that are no commands.
func (d *decision) steer(r *events.Request) *events.Error {
	if r.Close != nil && d.Opening.Closed && !d.Opening.Expired {
		return nil
	}
	if refusal := d.shut(); refusal != nil {
		return refusal
	}
	switch {
	case r.Close != nil:
		d.record("close_requested")
		d.Opening.Closed = true
		if d.atOpenStep() {
			d.Wanted = nil
		}
		d.reconsider()
	case r.Network != nil:
		return d.changeNetwork(*r.Network)
	case d.Opening.Stopped != "" && len(d.Unfinished()) == 0, d.Opening.Stopping && d.Opening.Through == d.CommandCount():
	default:
		d.stop("stop_requested")
	}
	return nil
}

// stop ends the commands that were sent so far, and has the sandbox saved and removed.
func (d *decision) stop(kind string) {
	if d.Live() {
		d.record(kind)
		d.Opening.Stopping, d.Opening.Through = true, d.CommandCount()
		return
	}
	d.endCommands(d.CommandCount(), events.ReasonNotStarted, "the sandbox was stopped before the command could start")
	d.record(kind)
	d.Opening.Stopped = events.ReasonStopped
	d.reconsider()
}

func (d *decision) changeNetwork(asked events.NetworkChange) *events.Error {
	change, refusal := asked.Canonical()
	past := d.NetworkChanges()
	switch {
	case refusal != nil:
		return refusal
	case len(past) > 0 && change.Narrow != nil && reflect.DeepEqual(past[len(past)-1], change):
		return nil
	case len(past) >= events.MaxNetworkChanges && (change.Narrow == nil || len(change.Narrow.Allow) > 0):
		return events.Refuse(events.Conflict, "the network has been changed %d times, and can now only be narrowed to deny_all", len(past))
	case change.Narrow != nil:
		d.activity().Network = &change
		d.record("network_narrowed")
		return nil
	case !d.atOpenStep():
		return events.Refuse(events.Conflict, "the job has not come to its open step yet")
	case len(d.Wanted) > 0:
		return events.Refuse(events.Conflict, "a reviewer has yet to answer the last request for a wider network")
	}
	for _, entry := range change.Widen {
		if refusal := d.grantable(entry); refusal != nil && !d.contracted(entry) {
			return refusal
		}
	}
	d.Wanted = change.Widen
	d.stop("widening_requested")
	return nil
}

func (d *decision) contracted(entry string) bool {
	rule, err := contract.ParseNetworkRule(entry)
	return err == nil && d.Contract().Execution.Network.Admits(rule)
}

// grantable says why a reviewer may not add an entry to the contract's network, if they may not.
func (d *decision) grantable(entry string) *events.Error {
	switch {
	case !d.pauses(contract.ScopeExpansion):
		return events.Refuse(events.Forbidden, "the contract does not allow %s, and has no scope_expansion in pause_before", entry)
	case ceiling.Grantable(d.Submission.Ceiling, events.Blocked{Allow: entry}) != entry:
		return events.Refuse(events.AbovePolicy, "the operator's policy does not allow %s", entry)
	default:
		return nil
	}
}

// widen puts in force what a reviewer approved. An entry that only the contract has gives no more than the contract does.
func (d *decision) widen() {
	d.activity().Network = &events.NetworkChange{Widen: d.Wanted}
	d.record("approved")
	beyond := slices.DeleteFunc(slices.Clone(d.Wanted), func(entry string) bool { return d.grantable(entry) != nil })
	d.Granted, d.Wanted = slices.Concat(d.Granted, beyond), nil
	d.advance()
}
