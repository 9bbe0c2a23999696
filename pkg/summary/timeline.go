package summary

import (
	"cmp"
	"fmt"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
)

// Span is one stretch of a job's life. A job does one thing at a time, so spans never overlap.
type Span struct {
	Plane Plane `json:"plane"`
	// Kind is queue, acquire, setup, step, diff, check, release, save, seal, action, cleanup or receipt; or what the job
	// waits for: approval, resolution, signal, sleep, lock or command.
	Kind string `json:"kind"`
	// Name is that of the step, the check or the action.
	Name string `json:"name,omitempty"`
	// Epoch is that of the attempt, for work on an executor.
	Epoch int       `json:"epoch,omitempty"`
	Try   int       `json:"try,omitempty"`
	Start time.Time `json:"start"`
	// End is absent while it lasts, and State is then queued, running or waiting.
	End   time.Time    `json:"end,omitzero"`
	State events.State `json:"state"`
	// Detail says why it waits, why it failed, or who ended it.
	Detail string `json:"detail,omitempty"`
}

// Plane is a part of the platform.
type Plane string

// The planes.
const (
	ControlPlane   Plane = "control"
	ExecutionPlane Plane = "execution"
	EvidencePlane  Plane = "evidence"
)

// timeline reads the position after each entry, which says what the job did until the next.
func (r record) timeline() []Span {
	if len(r.log) == 0 {
		return r.sealedTimeline()
	}
	spans := []Span{}
	for _, e := range r.log {
		next, more := spanAt(e.Position)
		if len(spans) > 0 {
			last := &spans[len(spans)-1]
			if more && last.sameWork(next) && e.Run == nil {
				last.Detail = cmp.Or(next.Detail, last.Detail)
				continue
			}
			last.close(e)
		}
		if !more {
			return spans
		}
		next.Start = e.Time.UTC()
		spans = append(spans, next)
	}
	if last := &spans[len(spans)-1]; r.receipt != nil { // a receipt signs the log up to itself
		last.End, last.State = last.Start, events.Succeeded
	}
	return spans
}

// sealedTimeline is what a run says by itself.
func (r record) sealedTimeline() []Span {
	spans := []Span{}
	for _, c := range r.run.Commands {
		span := Span{Plane: ExecutionPlane, Kind: string(c.Stage), Name: c.Name, Epoch: c.Epoch, Try: c.Try, Start: c.Started}
		span.End = c.Started.Add(time.Duration(c.Usage.ElapsedMS) * time.Millisecond)
		span.State, span.Detail = ending(c.Failure)
		spans = append(spans, span)
	}
	return append(spans, Span{Plane: EvidencePlane, Kind: "seal", Start: r.run.SealedAt, End: r.run.SealedAt, State: events.Succeeded})
}

// spanAt reports false for a job that has ended.
func spanAt(p events.Position) (Span, bool) {
	s := Span{Plane: ControlPlane, Kind: string(p.Phase), State: events.Running}
	switch {
	case p.Phase == events.PhaseDone:
		return s, false
	case p.Wait != nil:
		s.Kind, s.Name, s.State, s.Detail = string(p.Wait.For), p.Wait.Step, events.Waiting, p.Wait.Why
		if s.Name == events.Promotion {
			s.Name = "" // it is no step's
		}
	case p.Phase == events.PhaseExecute && p.Assignment != nil:
		task := p.Assignment.Task
		s.Plane, s.Kind, s.Name, s.Epoch, s.Try = ExecutionPlane, cmp.Or(string(task.Stage), string(task.Kind)), task.Name, p.Assignment.Epoch, task.Try
		if task.Kind == events.TaskCollect {
			s.Kind = "diff"
		}
	case p.Phase == events.PhaseExecute:
		s.Kind, s.State = "queue", events.Queued
		if p.Place != nil {
			s.Detail = p.Place.Message
		}
	case p.Phase == events.PhaseAct:
		s.Kind = "action"
		if p.Acting != nil {
			s.Name, s.Try = p.Acting.Name, p.Acting.Try
		}
	case p.Phase == events.PhaseClean:
		s.Kind = "cleanup"
	case p.Phase == events.PhaseSeal || p.Phase == events.PhaseReceipt:
		s.Plane = EvidencePlane
	}
	return s, true
}

func (s Span) sameWork(other Span) bool {
	return s.Kind == other.Kind && s.Name == other.Name && s.Epoch == other.Epoch && s.Try == other.Try
}

// close ends a span with the entry that follows it.
func (s *Span) close(e *events.Entry) {
	idle := s.State != events.Running
	s.End, s.State = e.Time.UTC(), events.Succeeded
	switch request, outcome := cmp.Or(e.Request, &events.Request{}), e.Position.Outcome; {
	case e.Run != nil:
		s.State, s.Detail = ending(e.Run.Failure)
	case e.Release != nil && e.Release.Fault != nil:
		s.State, s.Detail = ending(e.Release.Fault)
	case request.Approve != nil:
		s.Detail = "approved by " + request.By
	case request.Reject != nil:
		s.State, s.Detail = events.Rejected, "rejected by "+request.By
	case request.Cancel != nil:
		s.State, s.Detail = events.Cancelled, "cancelled by "+request.By
	case request.Rerun != nil:
		s.Detail = fmt.Sprintf("%s asked for %s to run again", request.By, request.Rerun.Check)
	case request.Signal != nil:
		s.Detail = "signalled by " + request.By
	case request.Resolve != nil:
		s.Detail = "resolved by " + request.By
	case e.Action != nil && e.Action.Outcome != "":
		if s.Detail = e.Action.Detail; e.Action.Outcome != events.Done {
			s.State = events.Failed
		}
	case outcome != nil && outcome.State != events.Succeeded && (idle || e.Result != nil && outcome.Reason == events.ReasonOutOfScope):
		s.State, s.Detail = outcome.State, outcome.Message
	}
}

func timing(spans []Span) Timing {
	var total, queued, running, waiting time.Duration
	for _, s := range spans {
		if s.End.IsZero() {
			continue
		}
		total = max(total, s.End.Sub(spans[0].Start))
		switch length := max(s.End.Sub(s.Start), 0); {
		case s.Plane == ExecutionPlane:
			running += length
		case s.Kind == "queue":
			queued += length
		case s.waits():
			waiting += length
		}
	}
	return Timing{TotalMS: total.Milliseconds(), QueuedMS: queued.Milliseconds(), RunningMS: running.Milliseconds(), WaitingMS: waiting.Milliseconds()}
}

func (s Span) waits() bool {
	switch events.WaitKind(s.Kind) {
	case events.ForApproval, events.ForResolution, events.ForSignal, events.ForSleep, events.ForLock, events.ForCommand:
		return true
	default:
		return false
	}
}
