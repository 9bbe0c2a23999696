package job

import (
	"slices"

	"github.com/triplane-run/triplane/pkg/events"
)

// Actions returns the latest record of each write, in the order that they began.
func (j Job) Actions() []events.Action {
	var actions []events.Action
	for _, e := range j.Log {
		if e.Action == nil {
			continue
		}
		if last := len(actions) - 1; last >= 0 && actions[last].Step == e.Action.Step {
			actions = actions[:last]
		}
		actions = append(actions, *e.Action)
	}
	return actions
}

// ActionOf returns the latest record of a step's write, which is zero if it never began.
func (j Job) ActionOf(step string) events.Action {
	for _, e := range slices.Backward(j.Log) {
		if e.Action != nil && e.Action.Step == step {
			return *e.Action
		}
	}
	return events.Action{}
}

// Unsure reports whether an earlier try may have made a step's write, although none is known to have.
func (j Job) Unsure(step string) bool {
	for _, e := range slices.Backward(j.Log) {
		if a := e.Action; a != nil && a.Step == step && a.Outcome != "" {
			return a.Unsure
		}
	}
	return false
}
