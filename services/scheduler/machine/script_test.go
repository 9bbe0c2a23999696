package machine_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/machine"
)

var (
	ref   = events.Ref{Tenant: events.DefaultTenant, ID: "job"}
	start = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

	// actions are those that the operator has configured.
	actions = map[string]events.ActionTerms{
		"push":    {Pause: contract.PullRequestCreation},
		"import":  {Pause: contract.ProductionAction},
		"reserve": {Pause: contract.ProductionAction, Undo: "release"},
		"charge":  {Pause: contract.ProductionAction, Undo: "refund"},
		"propose": {Pause: contract.PullRequestCreation, Undo: "retract"},
		"retract": {Pause: contract.ProductionAction},
	}
)

const (
	leaseTime  = 7 * time.Second
	intentTime = 30 * time.Second
)

// command is one line of a scenario. testdata/README.md lists the words.
type command struct {
	verb, object string
	options      map[string]string
}

func parseCommand(line string) command {
	words := strings.Fields(line)
	c := command{verb: words[0], options: map[string]string{}}
	for i, word := range words[1:] {
		key, value, valued := strings.Cut(word, "=")
		c.options[key] = value
		if i == 0 && !valued {
			c.object = word
		}
	}
	return c
}

func (c command) has(option string) bool {
	_, ok := c.options[option]
	return ok
}

func (c command) number(option string, fallback int) int {
	if n, err := strconv.Atoi(c.options[option]); err == nil {
		return n
	}
	return fallback
}

func (c command) list(option string) []string {
	return strings.FieldsFunc(strings.ReplaceAll(c.options[option], "_", " "), func(r rune) bool { return r == ',' })
}

// script turns commands into events. What a command leaves out, it takes from the job as it stands.
type script struct {
	job.Job
	spec     contract.Job
	now      time.Time
	requests int
	// down are the regions that are.
	down []string
}

func newScript(spec contract.Job) *script {
	return &script{Job: job.Job{Ref: ref}, spec: spec, now: start}
}

func (s *script) deliver(event machine.Event) (*events.Entry, work.Verdict) {
	event.Time = s.now
	entry, verdict := machine.Decide(s.Job, event)
	if entry != nil {
		s.Job = s.With(entry)
	}
	return entry, verdict
}

func (s *script) event(c command) (machine.Event, error) {
	if pause, err := time.ParseDuration(c.options["after"]); err == nil {
		s.now = s.now.Add(pause)
	}
	if c.has("down") {
		s.down = c.list("down")
	}
	switch c.verb {
	case "survey":
		return machine.Event{Survey: s.survey(c), Fleet: s.fleet(c)}, nil
	case "claim":
		return machine.Event{Report: s.report(c), Fleet: s.fleet(c)}, nil
	case "tick":
		if c.has("lapsed") {
			return machine.Event{Tick: &machine.Tick{}}, nil
		}
		return machine.Event{Tick: &machine.Tick{LeaseUntil: s.now.Add(leaseTime)}}, nil
	case "unreadable":
		return machine.Event{Unreadable: "it is not msgpack"}, nil
	}
	if r := s.request(c); r != nil {
		return machine.Event{Request: r}, nil
	}
	if r := s.report(c); r != nil {
		return machine.Event{Report: r}, nil
	}
	return machine.Event{}, fmt.Errorf("%s is not a command", c.verb)
}

func (s *script) request(c command) *events.Request {
	r := &events.Request{ID: strconv.Itoa(s.requests), By: "caller"}
	digest, given := c.options["digest"]
	switch c.verb {
	case "submit":
		r.Submit = submissionOf(s.spec)
		r.Submit.Fingerprint = c.options["fingerprint"]
	case "cancel":
		r.Cancel = &events.Cancel{Comment: strings.Join(c.list("comment"), ", ")}
	case "approve":
		if !given && s.Seal != nil {
			digest = s.Seal.Envelope.Digest
		}
		r.Approve = &events.Review{Digest: digest, Turn: c.number("turn", 0)}
	case "reject":
		r.Reject = &events.Review{Digest: digest, Comment: strings.Join(c.list("comment"), ", ")}
	case "rerun":
		r.Rerun = &events.Rerun{Check: c.object}
	case "signal":
		r.Signal = &events.Signal{Name: c.object, Payload: c.json("payload")}
	case "resolve":
		r.Resolve = &events.Resolution{Done: c.object == "done", Turn: c.number("turn", 0)}
	case "nothing":
	default:
		if !openRequest(c, r) {
			return nil
		}
	}
	s.requests++
	return r
}

func (c command) json(option string) json.RawMessage {
	if !c.has(option) {
		return nil
	}
	return json.RawMessage(c.options[option])
}

func (s *script) report(c command) *work.Report {
	r := &work.Report{Turn: c.number("turn", s.Turn)}
	switch c.verb {
	case "claim":
		r.Claim = &events.Attempt{Executor: cmp.Or(c.object, "e1"), Driver: native.Driver, Region: "moon", Rates: &events.Rates{Currency: "forged"}}
	case "pass", "fail", "collect", "release":
		r.Progress = s.progress(c)
	case "did":
		r.Activity = s.activity(c)
	case "acquire", "save":
		keeperReport(s.Job, c, r)
	case "seal":
		r.Seal = sealOf(s.Job)
		r.Seal.Missing = c.list("missing")
	case "intend", "acted":
		r.Action = s.action(c)
	case "clean":
		r.Cleanup = &events.Cleanup{}
	case "receipt":
		r.Receipt = &events.Blob{Digest: "receipt"}
	default:
		return nil
	}
	return r
}

func (s *script) progress(c command) *work.Progress {
	a := cmp.Or(s.Assignment, &events.Assignment{})
	p := &work.Progress{Executor: cmp.Or(c.options["by"], a.Executor), Leaving: c.has("leaving"), Clear: !c.has("holding")}
	switch c.verb {
	case "pass", "fail":
		p.Run = runOf(a, events.Reason(c.object), c.verb == "fail")
		p.Run.Stopped = events.Reason(c.options["stopped"])
		p.Run.Name = cmp.Or(c.options["name"], p.Run.Name)
		for _, host := range c.list("denied") {
			p.Run.Blocked = append(p.Run.Blocked, events.Blocked{Host: host, Allow: host})
		}
		for _, host := range c.list("forbidden") {
			p.Run.Blocked = append(p.Run.Blocked, events.Blocked{Host: host})
		}
	case "collect":
		p.Result = resultOf(s.Turn)
		p.Result.OutOfScope = c.list("outside")
	}
	if reason := c.options["failure"]; reason != "" {
		p.Failure = &events.Failure{Reason: events.Reason(reason), Message: "the job cannot go on"}
	}
	if c.has("fault") {
		p.Fault = &events.Failure{Reason: events.ReasonPlatformFault, Message: "the disk broke"}
	}
	return p
}

func (s *script) action(c command) *events.Action {
	in := cmp.Or(s.Acting, &events.Action{})
	a := &events.Action{Step: in.Step, Name: in.Name, Try: c.number("try", in.Try), Intent: in.Intent}
	holder := c.options["holder"]
	if c.verb == "intend" {
		holder = cmp.Or(c.object, fmt.Sprint("h", s.Turn))
	} else {
		a.Outcome, a.Detail, a.Reply = events.ActionOutcome(c.object), "it said "+c.object, c.json("reply")
		a.Reconciled, a.Unsure = c.has("reconciled"), c.has("unsure")
	}
	if holder != "" {
		a.Intent = &events.Intent{Holder: holder, Until: s.now.Add(intentTime)}
		if s.Seal != nil {
			a.Intent.Evidence = s.Seal.Envelope.Digest
		}
	}
	if pause, err := time.ParseDuration(c.options["retry_in"]); err == nil {
		a.RetryAt = s.now.Add(pause)
	}
	return a
}

// awaited returns the command of a worker that has no trouble, or nothing if no worker has the turn.
func (s *script) awaited() string {
	switch {
	case !s.Exists() || s.Phase == events.PhaseWait || s.Phase == events.PhaseDone:
		return ""
	case s.Live() && !s.Closed() && !s.Opening.Stopping:
		return ""
	case s.Assignment != nil && s.Assignment.Task.Kind == events.TaskRun:
		return "pass"
	case s.Assignment != nil:
		return string(s.Assignment.Task.Kind)
	case s.Phase == events.PhaseExecute && s.Failover != nil && !slices.Contains(s.down, s.Failover.From):
		return "survey"
	case s.Phase == events.PhaseExecute:
		return "claim"
	case s.Phase == events.PhaseAct && s.Acting.Intent == nil:
		return "intend"
	case s.Phase == events.PhaseAct:
		return "acted done"
	default:
		return string(s.Phase)
	}
}

// runOf is a command's end. As with a real executor, a step leaves a checkpoint unless it was stopped,
// setup only if it passed, and a check never.
func runOf(a *events.Assignment, reason events.Reason, failed bool) *events.Run {
	t := a.Task
	run := &events.Run{Stage: t.Stage, Name: t.Name, Try: t.Try, Epoch: a.Epoch}
	if failed {
		reason = cmp.Or(reason, events.Reason(t.Stage+"_failed"))
		run.Failure = &events.Failure{Reason: reason, Message: t.Name + " did not pass"}
	}
	if t.Stage == events.StageStep && reason != events.ReasonStopped || t.Stage == events.StageSetup && !failed {
		run.Checkpoint = events.Blob{Digest: t.Name + "." + strconv.Itoa(t.Try), Size: 1}
	}
	return run
}

func resultOf(turn int) *events.Result {
	patch := events.Blob{Digest: "patch" + strconv.Itoa(turn), Size: 1}
	return &events.Result{Patch: patch, Applied: []events.Blob{patch}}
}

// sealOf gives the envelope's size as the revision that it covers.
func sealOf(j job.Job) *events.Seal {
	return &events.Seal{Envelope: events.Blob{Digest: "seal" + strconv.Itoa(j.Revision()), Size: int64(j.Revision())}}
}
