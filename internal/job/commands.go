package job

import (
	"iter"
	"slices"
	"strconv"
	"time"

	iradix "github.com/hashicorp/go-immutable-radix/v2"

	"github.com/triplane-run/triplane/pkg/events"
)

// commands is what the log says of an open step. Its trees are persistent, so that one more entry costs the same
// however many came before it.
type commands struct {
	byNumber *iradix.Tree[*events.CommandStatus]
	byKey    *iradix.Tree[int]
	// unfinished have no end, and unsaved have one that no checkpoint has followed.
	unfinished, unsaved []int
	rolledBack          int
	senders             []string
	network             []events.NetworkChange
}

// numberKey is in digits, which keeps the nodes that an insert copies small.
func numberKey(n int) []byte { return strconv.AppendInt(nil, int64(n), 10) }

func requestKey(r *events.Request) []byte { return []byte(r.By + "\x00" + r.ID) }

func (c *commands) add(r *events.Request, at time.Time) {
	if c.byNumber == nil {
		c.byNumber, c.byKey = iradix.New[*events.CommandStatus](), iradix.New[int]()
	}
	n := c.byNumber.Len() + 1
	c.byNumber, _, _ = c.byNumber.Insert(numberKey(n), &events.CommandStatus{
		Number: n, Key: r.ID, By: r.By, SentAt: at.UTC(), Command: *r.Command, State: events.Pending,
	})
	c.byKey, _, _ = c.byKey.Insert(requestKey(r), n)
	c.unfinished = append(slices.Clip(c.unfinished), n)
	if !slices.Contains(c.senders, r.By) {
		c.senders = append(slices.Clip(c.senders), r.By)
	}
}

func (c *commands) get(n int) (events.CommandStatus, bool) {
	if c.byNumber == nil || n < 1 || n > c.byNumber.Len() {
		return events.CommandStatus{}, false
	}
	status, _ := c.byNumber.Get(numberKey(n))
	return *status, true
}

func (c *commands) change(n int, edit func(*events.CommandStatus)) {
	if status, ok := c.get(n); ok {
		edit(&status)
		c.byNumber, _, _ = c.byNumber.Insert(numberKey(n), &status)
	}
}

func (c *commands) take(a *events.Activity) {
	for i, end := range a.Ends {
		c.unfinished = slices.DeleteFunc(slices.Clone(c.unfinished), func(n int) bool { return n == end.Number })
		c.change(end.Number, func(s *events.CommandStatus) {
			if *s = s.Ended(&a.Ends[i]); s.Read == nil && !end.Started.IsZero() {
				c.unsaved = append(slices.Clip(c.unsaved), s.Number)
			}
		})
	}
	if saved := a.Checkpoint != nil; saved || a.RolledBack {
		for _, n := range c.unsaved {
			c.change(n, func(s *events.CommandStatus) { s.Saved, s.RolledBack = saved, !saved })
		}
		if !saved {
			c.rolledBack += len(c.unsaved)
		}
		c.unsaved = nil
	}
	if a.Network != nil {
		c.network = append(slices.Clip(c.network), *a.Network)
	}
}

// Live reports whether an executor has the job's open step.
func (j Job) Live() bool {
	if j.Assignment == nil || j.Assignment.Task.Stage != events.StageStep {
		return false
	}
	step, _, _ := j.StepAt(j.Step)
	return step.Open && step.Name == j.Assignment.Task.Name
}

// CommandCount counts the commands that the open step was sent.
func (j Job) CommandCount() int {
	if j.commands.byNumber == nil {
		return 0
	}
	return j.commands.byNumber.Len()
}

// Command returns a command of the open step by its number.
func (j Job) Command(n int) (events.CommandStatus, bool) {
	status, ok := j.commands.get(n)
	if ok && status.End == nil && j.Live() && (!j.Opening.Stopping || n <= j.Opening.Through) {
		status.State = events.Running
	}
	return status, ok
}

// CommandOf returns the command that has a request's caller and key.
func (j Job) CommandOf(r *events.Request) (events.CommandStatus, bool) {
	if j.commands.byKey == nil {
		return events.CommandStatus{}, false
	}
	n, _ := j.commands.byKey.Get(requestKey(r))
	return j.Command(n)
}

// Commands yields, in order, the commands whose numbers are above after.
func (j Job) Commands(after int) iter.Seq[events.CommandStatus] {
	return func(yield func(events.CommandStatus) bool) {
		for n := max(after, 0) + 1; ; n++ {
			if status, ok := j.Command(n); !ok || !yield(status) {
				return
			}
		}
	}
}

// Unfinished lists the commands that have no end.
func (j Job) Unfinished() []int { return j.commands.unfinished }

// Senders names whoever sent a command.
func (j Job) Senders() []string { return j.commands.senders }

// NetworkChanges lists those in force for the open step, oldest first.
func (j Job) NetworkChanges() []events.NetworkChange { return j.commands.network }

// Closed reports whether the job's open step takes no more commands.
func (j Job) Closed() bool { return j.Opening.Closed || j.Outcome != nil }

// ExpiresAt is when max_lifetime ends an open job, or zero.
func (j Job) ExpiresAt() time.Time {
	limit := j.Spec().SandboxTerms().MaxLifetime
	switch _, open := j.Spec().OpenStep(); {
	case open && j.Spec().SandboxKey() != "":
		return j.Started().EndsAt // it counts from when the sandbox was created
	case !open || limit == 0:
		return time.Time{}
	}
	return j.Created().Add(time.Duration(limit))
}

// describeOpen corrects what an open step's last try says of it, since only closing finishes the step.
func (j Job) describeOpen(s *events.StepStatus, finished bool) {
	switch {
	case finished:
		s.State, s.Reason, s.Message = events.Succeeded, "", ""
	case j.Live() || s.Tries == 0:
	case j.Outcome != nil:
		s.State, s.Reason, s.Message = j.Outcome.State, j.Outcome.Reason, j.Outcome.Message
	default:
		s.State, s.Reason, s.Message = events.Pending, "", ""
	}
}

func (j Job) openStatus() *events.OpenStatus {
	step, ok := j.Spec().OpenStep()
	if !ok {
		return nil
	}
	expires := j.ExpiresAt()
	if end := j.Started().EndsAt; !end.IsZero() && (expires.IsZero() || end.Before(expires)) {
		expires = end
	}
	return &events.OpenStatus{
		Step: step.Name, Live: j.Live(), Closed: j.Closed(), Stopped: j.Opening.Stopped, Commands: j.CommandCount(),
		Unfinished: j.Unfinished(), RolledBack: j.commands.rolledBack, Network: j.NetworkChanges(), ExpiresAt: expires.UTC(),
	}
}
