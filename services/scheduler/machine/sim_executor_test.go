package machine_test

import (
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/machine"
)

// executor is one process. When it dies or drains, another takes its place.
type executor struct {
	w            *world
	name, region string
	// silent is when it last stopped renewing its lease. Unless it is dead, it goes on at thaw.
	silent, thaw   time.Time
	dead, draining bool
	// term counts the times that its lease lapsed.
	term        int
	assignments []*assignment
}

type assignment struct {
	*executor
	claimed, heldIn int
	stopped         bool
	// kill ends the command that is running, if one is.
	kill  func()
	brief *work.Brief
}

func (w *world) newExecutor(region string) *executor {
	e := &executor{w: w, name: w.name("e"), region: region}
	w.everyExecutor[e.name] = e
	return e
}

func (w *world) leaseOf(name string) time.Time {
	if e := w.everyExecutor[name]; e.dead || w.now.Before(e.thaw) {
		return e.silent.Add(leaseTime)
	}
	return w.now.Add(leaseTime)
}

func (w *world) stop(name string) {
	e := w.everyExecutor[name]
	e.after(0, func() {
		for _, a := range e.assignments {
			a.stopped = true
			if a.kill != nil {
				a.kill()
			}
		}
	})
}

// after does something later, if the process lives, and not while it is frozen.
func (e *executor) after(delay time.Duration, do func()) {
	e.w.after(delay, func() {
		switch {
		case e.dead:
		case e.w.now.Before(e.thaw):
			e.after(e.thaw.Sub(e.w.now), do)
		default:
			do()
		}
	})
}

// mishap may kill, drain or freeze the process within the given time.
func (e *executor) mishap(within time.Duration) {
	w := e.w
	if !w.fault(1.5) {
		return
	}
	e.after(w.upTo(within), func() {
		switch w.IntN(3) {
		case 0:
			w.note("%s dies", e.name)
			e.dead, e.silent = true, w.now
		case 1:
			w.note("%s drains", e.name)
			e.draining = true
			e.after(w.upTo(5*time.Second), func() { w.stop(e.name) })
		default:
			pause := w.upTo(3 * leaseTime)
			w.note("%s freezes for %s", e.name, pause)
			e.silent, e.thaw = w.now, w.now.Add(pause)
			if pause >= leaseTime-time.Second {
				e.term++
			}
			return
		}
		if i := slices.Index(w.executors, e); i >= 0 {
			w.executors[i] = w.newExecutor(e.region)
		}
	})
}

func (e *executor) take(item work.Item) {
	e.after(0, func() {
		if slices.ContainsFunc(e.assignments, func(a *assignment) bool { return a.claimed == item.Turn }) {
			return
		}
		a := &assignment{executor: e, claimed: item.Turn, heldIn: e.term}
		e.assignments = append(e.assignments, a)
		e.mishap(50 * time.Millisecond)
		a.report(work.Report{Turn: item.Turn, Claim: &events.Attempt{Executor: e.name, Driver: native.Driver}})
	})
}

func (a *assignment) report(r work.Report) {
	follow := func(v work.Verdict) {
		a.after(0, func() {
			if v.Order != nil {
				a.perform(v.Order)
				return
			}
			a.assignments = slices.DeleteFunc(a.assignments, func(other *assignment) bool { return other == a })
		})
	}
	a.w.ask(message{event: machine.Event{Report: &r}, answer: follow}, func() bool { return a.dead })
}

func (a *assignment) perform(order *work.Order) {
	w, task := a.w, order.Assignment.Task
	a.stopped = a.stopped || order.Assignment.Stop
	if a.stopped || a.heldIn != a.term || task.Kind == events.TaskRelease || w.fault(0.2) {
		a.finish(order, &work.Progress{})
		return
	}
	if order.Brief != nil {
		a.sit(order)
		return
	}
	if task.Kind == events.TaskRun {
		w.begin(a.name, task)
	}
	takes, hangs, over := w.upTo(5*time.Second), w.fault(0.05), false
	end := func() {
		if !over {
			over, a.kill = true, nil
			a.finish(order, a.outcome(order))
		}
	}
	if hangs {
		w.note("%s hangs", a.name)
		takes = w.upTo(45 * time.Minute)
	} else {
		a.kill = end
	}
	a.mishap(min(takes, time.Minute))
	a.after(takes, end)
}

// begin is a command starting in a real sandbox.
func (w *world) begin(executor string, task events.Task) {
	w.note("%s starts %s.%d", executor, task.Name, task.Try)
	task.Since = time.Time{}
	if last := w.log.LastRun(task.Name); last != nil && last.Failure == nil && task.Stage != events.StageCheck && !isOpen(w.log, task.Name) {
		w.fail("a finished step was started again")
	}
	if w.started[task] {
		w.fail("one try of a command was started twice")
	}
	w.started[task] = true
}

func (a *assignment) outcome(order *work.Order) *work.Progress {
	w, p := a.w, &work.Progress{}
	switch {
	case w.chance(0.01):
		p.Failure = &events.Failure{Reason: events.ReasonUnenforceable}
	case order.Assignment.Task.Kind == events.TaskCollect:
		p.Result = resultOf(order.Turn)
		if w.chance(0.03) {
			p.Result.OutOfScope = []string{"a file"}
		}
	case a.stopped:
		p.Run = runOf(&order.Assignment, events.ReasonStopped, true)
	case w.chance(0.2):
		p.Run = runOf(&order.Assignment, pick(w.dice, "", "", "", "", events.ReasonStepTimeout, events.ReasonSandboxTimeout), true)
		p.Run.Blocked = []events.Blocked{{Allow: pick(w.dice, "", "a.test", "b.test")}}
	default:
		p.Run = runOf(&order.Assignment, "", false)
	}
	return p
}

func (a *assignment) finish(order *work.Order, p *work.Progress) {
	switch {
	case a.heldIn != a.term:
		p.Fault = &events.Failure{Reason: events.ReasonExecutorLost}
	case a.w.fault(0.4):
		p.Fault = &events.Failure{Reason: events.ReasonPlatformFault}
	}
	p.Executor, p.Leaving = a.name, a.draining || a.stopped || p.Run != nil && p.Run.Stopped != ""
	holding := order.Whole && order.Brief == nil && p.Run != nil && p.Run.Failure == nil && p.Fault == nil && !p.Leaving
	p.Clear = !holding && !a.w.fault(0.5)
	a.report(work.Report{Turn: order.Turn, Progress: p})
}
