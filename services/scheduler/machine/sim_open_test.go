package machine_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/machine"
)

// mayOpen gives a job an open step, now and then.
func mayOpen(d dice, j *contract.Job) {
	if d.chance(0.3) {
		j.Steps = slices.Insert(j.Steps, d.IntN(len(j.Steps)+1), contract.Step{Name: "open", Open: true})
		j.Sandbox = &contract.Sandbox{MaxLifetime: d.sometimes(0.15, 2*time.Minute)}
	}
}

// agent works in the open step for so many more moves, and then closes it.
func (w *world) agent(moves int) {
	w.after(w.upTo(pick(w.dice, 100*time.Millisecond, 3*time.Second, 20*time.Second)), func() {
		r := &events.Request{ID: w.name("move")}
		switch {
		case !w.log.Exists():
			w.agent(moves)
			return
		case moves > 0:
			openRequest(parseCommand(pick(w.dice, "exec a", "exec b", "exec c", "exec d", "stop", "narrow", "widen a.test")), r)
			w.agent(moves - 1)
		default:
			r.Close = &events.Close{}
		}
		w.ask(message{event: machine.Event{Request: r}, answer: func(v work.Verdict) {
			if v.Command != nil {
				w.accepted = append(w.accepted, r.ID)
			}
		}}, never)
	})
}

func (w *world) brief(executor string, b *work.Brief) {
	for _, a := range w.everyExecutor[executor].assignments {
		if a.brief == nil || b.Revision > a.brief.Revision {
			a.brief = b
		}
	}
}

// sit serves an open step. A layer's digest lists the commands whose changes it holds.
func (a *assignment) sit(order *work.Order) {
	w := a.w
	w.begin(a.name, order.Assignment.Task)
	w.brief(a.name, order.Brief)
	var (
		running []int
		changed string
		taken   int
		serial  = order.Brief.Opening.Heard
		move    func()
	)
	move = func() {
		o := a.brief.Opening
		last := a.stopped || o.Closed || o.Stopping || a.draining || w.chance(0.1)
		if a.heldIn != a.term {
			a.finish(order, &work.Progress{Run: runOf(&order.Assignment, events.ReasonStopped, true)})
			return
		}
		for _, c := range a.brief.Commands {
			if c.Number > taken && !last {
				w.note("%s starts command %d", a.name, c.Number)
				w.ran[c.Number]++
				running, taken, changed = append(running, c.Number), c.Number, fmt.Sprintf("%s(%d)", changed, c.Number)
			}
		}
		serial++
		news := &work.Activity{Executor: a.name, Serial: serial}
		for len(running) > 0 && (last || w.chance(0.6)) {
			news.Ends, running = append(news.Ends, events.CommandEnd{Number: running[0], Started: w.now}), running[1:]
		}
		if last || w.chance(0.4) {
			news.Checkpoint, changed = &events.Checkpoint{Layer: events.Blob{Digest: changed, Size: int64(len(changed))}}, ""
		}
		follow := func(v work.Verdict) {
			p := &work.Progress{Run: runOf(&order.Assignment, "", false)}
			switch {
			case !v.Proceed:
				p.Fault = &events.Failure{Reason: events.ReasonPlatformFault}
			case !last:
				a.mishap(5 * time.Second)
				a.after(w.upTo(5*time.Second), move)
				return
			case !o.Closed:
				p.Run.Stopped = events.ReasonIdleTimeout
			}
			a.after(0, func() { a.finish(order, p) })
		}
		w.ask(message{event: machine.Event{Report: &work.Report{Turn: order.Turn, Activity: news}}, answer: follow}, func() bool { return a.dead })
	}
	move()
}

// verifyCommands holds what the log says of each command against what became of it.
func (w *world) verifyCommands(j job.Job) {
	files := strings.Join(digests(j.Checkpoints(events.StageStep)), "")
	for c := range j.Commands(0) {
		switch ran, kept := w.ran[c.Number], strings.Contains(files, fmt.Sprintf("(%d)", c.Number)); {
		case c.End == nil:
			w.fail("a command never ended")
		case ran > 1:
			w.fail("a command ran twice")
		case c.State != events.Lost && (ran == 0) != (c.State == events.Skipped):
			w.fail("the log is wrong about whether a command ran")
		case c.Saved && !kept:
			w.fail("a command is called saved, and its changes are in no checkpoint")
		case c.State == events.Succeeded && !c.Saved && !c.RolledBack && j.Outcome.State == events.Succeeded:
			w.fail("a job succeeded without a command's changes, and does not say so")
		}
	}
}
