//go:build linux

package cgroup

import "github.com/triplane-run/triplane/services/executor/sandbox"

// Watch is Measure for a command that runs beside others. It tells only which limits were reached meanwhile, since
// what was used cannot be told apart.
func (g *Group) Watch() (finish func(*sandbox.Result)) {
	events := "memory.oom_control"
	if g.Unified {
		events = "memory.events"
	}
	kills, refusals := g.counter(memory, events, "oom_kill"), g.counter(pids, "pids.events", "max")
	return func(result *sandbox.Result) {
		result.OutOfMemory = result.OutOfMemory || g.counter(memory, events, "oom_kill") > kills
		result.OutOfProcesses = result.OutOfProcesses || g.counter(pids, "pids.events", "max") > refusals
	}
}
