package machine_test

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sort"
	"time"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/machine"
)

const (
	ackWait = 5 * time.Second
	// maxHappenings ends a schedule in which the job is stuck, since its timers never stop.
	maxHappenings = 200_000
)

// world is one job, the bus, and every process that touches the job, on a clock of its own.
type world struct {
	dice
	now    time.Time
	agenda []happening
	// Faults come at the rate of storm until calm. After that the job must end.
	storm      float64
	calm       time.Time
	transcript io.Writer
	broken     string

	spec contract.Job
	log  job.Job
	// timers are set and have not fired; ticks have fired and are not acknowledged.
	timers map[time.Time]bool
	ticks  int
	queued map[int]bool
	// tickets are those in the queue, and downSince has each region that has lost its executors.
	tickets   map[uint64]bool
	downSince map[string]time.Time
	// schedulers holds the timer that each remembers having set.
	schedulers    []time.Time
	executors     []*executor
	everyExecutor map[string]*executor
	names         int

	receiver receiver
	started  map[events.Task]bool
	writes   map[string]int
	accepted []string
	// ran counts the starts of each command of the open step.
	ran map[int]int
}

type happening struct {
	at time.Time
	do func()
}

func simulate(seed uint64, transcript io.Writer) *world {
	d := newDice(seed)
	w := &world{
		dice: d, now: start, storm: pick(d, 0, 0.02, 0.1, 0.25), calm: start.Add(d.upTo(10 * time.Minute)), transcript: transcript,
		spec: randomJob(d), log: job.Job{Ref: ref}, schedulers: make([]time.Time, 1+d.IntN(3)),
		receiver:      receiver{answers: d.chance(0.5), deduplicates: d.chance(0.5), flaky: pick(d, 0.1, 0.5, 0.9)},
		everyExecutor: map[string]*executor{}, tickets: map[uint64]bool{}, downSince: map[string]time.Time{},
		timers: map[time.Time]bool{}, queued: map[int]bool{}, started: map[events.Task]bool{}, writes: map[string]int{}, ran: map[int]int{},
	}
	if transcript != nil {
		spec, _ := json.Marshal(w.spec)
		w.note("seed %d, receiver %+v, job %s", seed, w.receiver, spec)
	}
	for _, region := range regions {
		for range 1 + d.IntN(2) {
			w.executors = append(w.executors, w.newExecutor(region))
		}
		w.mayLose(region)
	}
	w.callers()

	for n := 0; len(w.agenda) > 0 && w.broken == "" && n < maxHappenings; n++ {
		next := w.agenda[len(w.agenda)-1]
		w.agenda, w.now = w.agenda[:len(w.agenda)-1], next.at
		next.do()
	}
	w.verify()
	return w
}

// after keeps the agenda sorted, with the next happening last.
func (w *world) after(delay time.Duration, do func()) {
	at := w.now.Add(max(delay, 0))
	i := sort.Search(len(w.agenda), func(i int) bool { return !w.agenda[i].at.After(at) })
	w.agenda = slices.Insert(w.agenda, i, happening{at, do})
}

// fault reports whether something goes wrong that is so many times as likely as the usual.
func (w *world) fault(weight float64) bool { return w.now.Before(w.calm) && w.chance(w.storm*weight) }

// lag is the time between two moves of a process or a message. Long ones are what reorders.
func (w *world) lag() time.Duration {
	if w.fault(0.4) {
		return w.upTo(pick(w.dice, time.Second, 10*time.Second, time.Minute))
	}
	return w.upTo(20 * time.Millisecond)
}

func (w *world) name(kind string) string {
	w.names++
	return fmt.Sprint(kind, w.names)
}

func (w *world) fail(promise string) {
	if w.broken == "" {
		w.broken = promise
		w.note("BROKEN: %s", promise)
	}
}

func (w *world) note(format string, args ...any) {
	if w.transcript != nil {
		fmt.Fprintf(w.transcript, "%12s %s\n", w.now.Sub(start).Round(time.Millisecond), fmt.Sprintf(format, args...))
	}
}

// message is an event in a stream, which keeps it until a scheduler acknowledges it.
type message struct {
	event machine.Event
	// answer takes the verdict, if the sender waits for one.
	answer func(work.Verdict)
}

func (w *world) store(m message) {
	w.after(w.lag(), func() { w.handle(m) })
	if w.fault(1) {
		w.after(w.upTo(time.Minute), func() { w.store(m) })
	}
}

// ask sends a message until a verdict comes, or until its sender is gone.
func (w *world) ask(m message, gone func() bool) {
	answered, answer := false, m.answer
	m.answer = func(v work.Verdict) {
		if !answered && !gone() {
			answered = true
			answer(v)
		}
	}
	var send func(patience time.Duration)
	send = func(patience time.Duration) {
		if answered || gone() {
			return
		}
		if !w.fault(0.5) {
			w.store(m)
		}
		w.after(patience, func() { send(min(2*patience, 8*time.Second)) })
	}
	send(time.Second)
}

func never() bool { return false }

// handle is a scheduler: it loads, decides, appends if the log is as it was, publishes, answers and
// acknowledges. Between any two of those it may pause or crash.
func (w *world) handle(m message) {
	scheduler := w.IntN(len(w.schedulers))
	event := m.event
	event.Time = w.now
	then := func(move func()) {
		if w.fault(0.3) {
			w.note("scheduler %d crashes", scheduler)
			w.schedulers[scheduler] = time.Time{}
			w.after(ackWait, func() { w.handle(m) })
			return
		}
		w.after(w.lag(), move)
	}

	var (
		decide   func()
		surveyed bool
	)
	decide = func() {
		loaded := w.log
		if event.Tick != nil && loaded.Assignment != nil {
			event.Tick = &machine.Tick{LeaseUntil: w.leaseOf(loaded.Assignment.Executor)}
		}
		event := w.observe(loaded, event, surveyed)
		entry, verdict := machine.Decide(loaded, event)
		then(func() {
			if entry != nil && w.log.Revision() != loaded.Revision() {
				decide()
				return
			}
			j := w.append(loaded, event, entry, verdict)
			if event.Survey != nil && m.event.Survey == nil {
				surveyed = true
				decide()
				return
			}
			then(func() {
				w.publish(scheduler, j, event.Time)
				then(func() { w.acknowledge(m, verdict) })
			})
		})
	}
	decide()
}

func (w *world) append(loaded job.Job, event machine.Event, entry *events.Entry, verdict work.Verdict) job.Job {
	j := loaded
	if entry != nil {
		j = loaded.With(entry)
		w.log = j
		w.react(j)
	}
	if w.transcript != nil && (entry != nil || event.Tick == nil) {
		w.note("%-34s %s", describeEvent(event), transcribe(j, entry, verdict, event.Time))
	}
	if err := audit(loaded, j, event, verdict, event.Time); err != nil {
		w.fail(err.Error())
	}
	return j
}

func (w *world) publish(scheduler int, j job.Job, now time.Time) {
	debt := machine.Owed(j, now)
	if debt.Stop != "" && !w.fault(2) {
		w.after(w.lag(), func() { w.stop(debt.Stop) })
	}
	if debt.Brief != nil && !w.fault(2) {
		w.after(w.lag(), func() { w.brief(j.Assignment.Executor, debt.Brief) })
	}
	if item := debt.Work; item != nil && !w.queued[item.Turn] {
		w.queued[item.Turn] = true
		w.after(w.lag(), func() { w.dispatch(*item) })
	}
	known := w.schedulers[scheduler]
	if debt.Wake.IsZero() || known.After(w.now) && !known.After(debt.Wake) {
		return
	}
	w.schedulers[scheduler] = debt.Wake
	if !w.timers[debt.Wake] {
		w.timers[debt.Wake] = true
		w.after(debt.Wake.Sub(w.now), func() {
			delete(w.timers, debt.Wake)
			w.ticks++
			w.after(w.lag(), func() { w.handle(message{event: machine.Event{Tick: &machine.Tick{}}}) })
		})
	}
}

func (w *world) acknowledge(m message, verdict work.Verdict) {
	if m.answer != nil && !w.fault(1) {
		w.after(w.lag(), func() { m.answer(verdict) })
	}
	if m.event.Tick != nil {
		w.ticks--
	}
	// A handler that found no job may be slower than the submission.
	found := m.event.Tick != nil || m.event.Report != nil || m.event.Request != nil && m.event.Request.Submit != nil
	if found && w.log.Phase != events.PhaseDone && len(w.timers)+w.ticks == 0 {
		w.fail("a live job has no timer")
	}
}

// dispatch hands a work item to its service. It may be lost on the way, or handed out again.
func (w *world) dispatch(item work.Item) {
	delete(w.queued, item.Turn)
	if w.fault(1) {
		w.after(w.upTo(2*ackWait), func() { w.dispatch(item) })
	}
	if w.fault(1) {
		w.after(w.lag(), func() { w.dispatch(item) })
	}
	switch {
	case w.fault(2):
		w.note("the work of turn %d is lost", item.Turn)
	case item.Phase == events.PhaseExecute:
		w.arrive(item)
	case item.Turn != w.log.Turn || item.Phase != w.log.Phase:
	case item.Phase == events.PhaseAcquire || item.Phase == events.PhaseSave:
		w.keep(w.log)
	case item.Phase == events.PhaseAct:
		w.act(w.log)
	default:
		w.serve(w.log)
	}
}

// serve is the evidence and cleanup services.
func (w *world) serve(j job.Job) {
	var r work.Report
	switch j.Phase {
	case events.PhaseSeal:
		r.Seal = sealOf(j)
		r.Seal.Envelope.Digest += w.name("-") // no two signatures are the same
		if w.chance(0.02) {
			r.Seal.Missing = []string{"a file"}
		}
	case events.PhaseClean:
		r.Cleanup = &events.Cleanup{}
	default:
		r.Receipt = &events.Blob{Digest: "receipt"}
	}
	w.report(j.Turn, r)
}

// report sends what a worker did, if the worker lives that long.
func (w *world) report(turn int, r work.Report) {
	r.Turn = turn
	switch {
	case w.fault(1):
		w.note("a worker crashes before it reports turn %d", turn)
	case w.fault(0.05):
		w.store(message{event: machine.Event{Unreadable: "it is not msgpack"}})
	default:
		w.after(w.lag(), func() { w.store(message{event: machine.Event{Report: &r}}) })
	}
}

func describeEvent(e machine.Event) string {
	switch r := e.Report; {
	case e.Request != nil:
		return "request " + e.Request.ID
	case e.Tick != nil:
		return "tick"
	case e.Survey != nil:
		return "survey"
	case r == nil:
		return "unreadable"
	case r.Claim != nil:
		return fmt.Sprintf("turn %d: claim by %s", r.Turn, r.Claim.Executor)
	case r.Progress != nil:
		return fmt.Sprintf("turn %d: progress of %s", r.Turn, r.Progress.Executor)
	case r.Action != nil && r.Action.Intent != nil:
		return fmt.Sprintf("turn %d: %s %s %s", r.Turn, r.Action.Name, r.Action.Intent.Holder, r.Action.Outcome)
	default:
		return fmt.Sprintf("turn %d: report", r.Turn)
	}
}
