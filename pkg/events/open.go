package events

import (
	"errors"
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
)

// ForCommand is the wait of an open step whose sandbox is stopped.
const ForCommand WaitKind = "command"

// StageResume is that of sandbox.on_resume.
const StageResume Stage = "resume"

// Why an open step's sandbox was stopped, besides ReasonStopped, ReasonSandboxTimeout and a fault; and why a job ended.
const (
	ReasonIdleTimeout Reason = "idle_timeout"
	ReasonDrained     Reason = "drained"
	ReasonMaxLifetime Reason = "max_lifetime"
)

// Stop saves and removes an open step's sandbox, and so ends the commands sent before. The next command resumes it.
type Stop struct{}

// Close ends an open step, and the commands that have not finished. The job goes on with its next step.
type Close struct{}

// NetworkChange changes an open step's network. Exactly one field is set.
type NetworkChange struct {
	// Narrow leaves only what it allows too, at once.
	Narrow *contract.StepNetwork `json:"narrow,omitempty"`
	// Widen lists entries such as example.com:8443. The sandbox stops, and a reviewer is asked for them.
	Widen []string `json:"widen,omitempty"`
}

// MaxNetworkChanges is how many a job takes, and how many entries each may have.
const MaxNetworkChanges = 32

// Canonical returns the change as it is logged, or says what is wrong with it.
func (c NetworkChange) Canonical() (NetworkChange, *Error) {
	if (c.Narrow == nil) == (len(c.Widen) == 0) {
		return c, Refuse(Invalid, "a change of the network has exactly one of narrow and widen")
	}
	if len(c.Widen) > MaxNetworkChanges || c.Narrow != nil && len(c.Narrow.Allow) > MaxNetworkChanges {
		return c, Refuse(TooLarge, "a change of the network has at most %d entries", MaxNetworkChanges)
	}
	if c.Narrow != nil {
		rules, err := contract.CheckRules("narrow", c.Narrow.Allow)
		if len(rules) > MaxNetworkChanges {
			return c, Refuse(TooLarge, "a change of the network has at most %d entries, counting each rule of a host set", MaxNetworkChanges)
		}
		return NetworkChange{Narrow: &contract.StepNetwork{Allow: rules}}, invalid(err)
	}
	var entries []string
	for _, entry := range c.Widen {
		rule, err := contract.ParseNetworkRule(entry)
		if err != nil {
			return c, invalid(err)
		}
		entries = append(entries, rule.String())
	}
	return NetworkChange{Widen: entries}, nil
}

func invalid(err error) *Error {
	if err == nil {
		return nil
	}
	problems, _ := errors.AsType[contract.Problems](err)
	return &Error{Code: Invalid, Message: err.Error(), Problems: problems}
}

// Opening is the part of a Position that belongs to the open step.
type Opening struct {
	// Stopped says why the step has no sandbox. It is empty before the first, and from the moment that the next is wanted.
	Stopped Reason `json:"stopped,omitempty"`
	// Stopping is set while the executor is to stop the sandbox. That ends the commands up to the number Through.
	Stopping bool `json:"stopping,omitempty"`
	Through  int  `json:"through,omitempty"`
	// Closed is set once the step takes no more commands, and Expired too if max_lifetime was the cause.
	Closed  bool `json:"closed,omitempty"`
	Expired bool `json:"expired,omitempty"`
	// Heard counts the reports of activity that are logged.
	Heard int `json:"heard,omitempty"`
}

// Activity is what one entry adds to an open step.
type Activity struct {
	Ends []CommandEnd `json:"ends,omitempty"`
	// Checkpoint holds the changes of every command whose end is in this entry or an earlier one.
	Checkpoint *Checkpoint `json:"checkpoint,omitempty"`
	// RolledBack says that the sandbox is gone, with all that no checkpoint holds.
	RolledBack bool `json:"rolled_back,omitempty"`
	// Network comes into force with this entry.
	Network *NetworkChange `json:"network,omitempty"`
}

// Checkpoint is a layer of what changed in an open step's sandbox. It is working state, not evidence.
type Checkpoint struct {
	Layer Blob `json:"layer"`
	// Replaces counts the step's last layers that were merged into this one.
	Replaces int `json:"replaces,omitempty"`
}

// OpenStatus describes a job's open step. While commands come and go, a published one may be a few seconds old.
type OpenStatus struct {
	Step string `json:"step"`
	// Live says that an executor has the step just now, and Closed that it takes no more commands.
	Live   bool `json:"live"`
	Closed bool `json:"closed"`
	// Stopped says why the last sandbox ended, until the next is wanted.
	Stopped  Reason `json:"stopped,omitempty"`
	Commands int    `json:"commands"`
	// Unfinished lists the commands that wait or run.
	Unfinished []int `json:"unfinished,omitempty"`
	// RolledBack counts the commands whose changes were lost with an executor.
	RolledBack int `json:"rolled_back,omitempty"`
	// Network lists the changes in force, oldest first.
	Network []NetworkChange `json:"network,omitempty"`
	// ExpiresAt is when max_lifetime ends the job.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}
