package job

import (
	"encoding/json"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Signals returns the signals of that name, in order of arrival.
func (j Job) Signals(name string) []*events.Signal {
	var signals []*events.Signal
	for _, request := range j.Requests() {
		if request.Signal != nil && request.Signal.Name == name {
			signals = append(signals, request.Signal)
		}
	}
	return signals
}

// SignalFor returns the signal that ends a wait_for step, or nil if it has not come.
func (j Job) SignalFor(step contract.Step) *events.Signal { return j.signalsByStep()[step.Name] }

// signalsByStep gives each wait_for step the first signal of its name that no earlier step has taken.
func (j Job) signalsByStep() map[string]*events.Signal {
	untaken := map[string][]*events.Signal{}
	for _, request := range j.Requests() {
		if s := request.Signal; s != nil {
			untaken[s.Name] = append(untaken[s.Name], s)
		}
	}
	taken, steps := map[string]*events.Signal{}, j.Spec().Steps
	for i := range steps { // by index, since a step is large to copy
		if name := steps[i].WaitFor; name != "" && len(untaken[name]) > 0 {
			taken[steps[i].Name], untaken[name] = untaken[name][0], untaken[name][1:]
		}
	}
	return taken
}

// Replies returns, by step, what the finished wait_for and action steps received.
func (j Job) Replies() map[string]json.RawMessage {
	signals, answers := j.signalsByStep(), map[string]json.RawMessage{}
	for _, action := range j.Actions() {
		answers[action.Step] = action.Reply
	}
	replies := map[string]json.RawMessage{}
	for i := range j.Step - len(j.Prelude()) {
		switch step := &j.Spec().Steps[i]; {
		case step.WaitFor != "":
			replies[step.Name] = signals[step.Name].Payload
		case step.Action != "":
			replies[step.Name] = answers[step.Name]
		}
	}
	return replies
}
