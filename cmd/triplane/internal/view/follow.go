package view

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/events"
)

// Follower shows a job's commands and their output, in order.
type Follower struct {
	Client *client.Client
	Screen *Screen
	// Stdout and Stderr get the commands' streams, byte for byte.
	Stdout, Stderr io.Writer
	// Only names the one step to show, if any.
	Only string
	// Bare leaves out the lines around each command, and sends what setup prints to Stderr, so that
	// Stdout is the command's alone.
	Bare bool
	// Opening stops at a job's open step, and shows no output of a job that is there already.
	Opening bool

	tries  map[string]int
	states map[string]events.StepStatus
	said   []string
	// shown has the numbers of an open step's commands.
	shown map[int]bool
}

// Follow shows a job as it runs, until it is final or waits for a person.
func (f *Follower) Follow(ctx context.Context, id string) (events.Status, error) {
	defer f.Screen.Doing("")
	for status, err := range f.Client.Watch(ctx, id) {
		opened := err == nil && f.Opening && status.Ready()
		if opened && f.tries == nil {
			f.warn(status)
		} else if err == nil {
			err = f.show(ctx, status, true)
		}
		if err != nil || opened || status.Settled() {
			return status, err
		}
	}
	return events.Status{}, ctx.Err()
}

// Show shows what a job has done so far.
func (f *Follower) Show(ctx context.Context, status events.Status) error {
	defer f.Screen.Doing("")
	return f.show(ctx, status, false)
}

func (f *Follower) show(ctx context.Context, s events.Status, live bool) error {
	if f.tries == nil {
		f.tries, f.states, f.shown = map[string]int{}, map[string]events.StepStatus{}, map[int]bool{}
	}
	f.warn(s)
	for _, stage := range stages(s) {
		for _, step := range stage.steps {
			if f.Only != "" && f.Only != step.Name || f.Opening && s.Open != nil && s.Open.Step == step.Name {
				continue
			}
			if err := f.step(ctx, s, stage.name, step, live); err != nil {
				return err
			}
		}
	}
	if w := s.Wait; w != nil && !w.For.Person() && w.For != events.ForCommand && !f.Bare && f.first(w.Step) {
		f.Screen.Say(Bold, "» step %s: %s", w.Step, w.Why)
	}
	// A wait for a free slot ends by itself. These may not.
	if s.State == events.Queued && s.Reason != "" && s.Reason != events.ReasonExecutorsBusy && !f.Bare && f.first(s.Message) {
		f.Screen.Say(Yellow, "» queued: %s", s.Message)
	}
	f.Screen.Doing(doing(s))
	return nil
}

func (f *Follower) warn(s events.Status) {
	for _, warning := range s.Warnings {
		if f.first(warning) {
			f.Screen.Warn(warning)
		}
	}
}

func (f *Follower) first(thing string) bool {
	if slices.Contains(f.said, thing) {
		return false
	}
	f.said = append(f.said, thing)
	return true
}

type stage struct {
	name  events.Stage
	steps []events.StepStatus
}

func stages(s events.Status) []stage {
	return []stage{{events.StageSetup, s.Setup}, {events.StageStep, s.Steps}, {events.StageCheck, s.Checks}}
}

func (f *Follower) step(ctx context.Context, s events.Status, stage events.Stage, step events.StepStatus, live bool) error {
	if s.Open != nil && s.Open.Step == step.Name {
		f.tries[step.Name] = step.Tries // its sandboxes print nothing themselves
		if err := f.commands(ctx, s, live); err != nil {
			return err
		}
	}
	for f.tries[step.Name] < step.Tries {
		f.tries[step.Name]++
		title := fmt.Sprintf("%s %s", stage, step.Name)
		if try := f.tries[step.Name]; try > 1 {
			title += fmt.Sprintf(", try %d", try)
		}
		if !f.Bare {
			f.Screen.Say(Bold, "» %s", title)
		}
		f.Screen.Doing(title)
		if live && s.Image != nil && step.State == events.Running && f.tries[step.Name] == step.Tries {
			// It ends before the command starts, so the two cannot mix. If it fails, the output tells why.
			_ = f.Client.Pulling(ctx, s.ID, f.Screen.Pulling())
			f.Screen.Doing(title)
		}
		if err := f.output(ctx, s.ID, stage, client.Log{Step: step.Name, Try: f.tries[step.Name], Follow: live}); err != nil {
			return err
		}
	}
	if last := f.states[step.Name]; step.State.Final() && !f.Bare && (last.State != step.State || last.Tries != step.Tries) {
		colour, mark := markOf(step)
		f.Screen.Say(colour, "%s %s", mark, outcomeOf(step))
	}
	f.states[step.Name] = step
	return nil
}

func (f *Follower) output(ctx context.Context, id string, stage events.Stage, log client.Log) error {
	stdout := f.Stdout
	if f.Bare && stage == events.StageSetup {
		stdout = f.Stderr
	}
	group, ctx := errgroup.WithContext(ctx)
	if !log.Follow {
		group.SetLimit(1) // stored streams would come mixed at random
	}
	stream := func(name string, w io.Writer) {
		log := log
		log.Stream = name
		group.Go(func() error { return f.Client.Log(ctx, id, log, f.Screen.Through(w)) })
	}
	stream("stdout", stdout)
	stream("stderr", f.Stderr)
	return group.Wait()
}

func doing(s events.Status) string {
	if s.State == events.Queued {
		return strings.TrimSuffix("waiting for an executor: "+s.Message, ": ")
	}
	return map[events.Phase]string{
		events.PhaseExecute: "working", events.PhaseWait: s.Message, events.PhaseSeal: "sealing the evidence",
		events.PhaseAct: "calling an action", events.PhaseClean: "cleaning up", events.PhaseReceipt: "signing the receipt",
		events.PhaseAcquire: s.Message, events.PhaseSave: "storing what the job keeps",
	}[s.Phase]
}

func markOf(step events.StepStatus) (Colour, string) {
	switch {
	case step.State == events.Succeeded:
		return Green, "✓"
	case !step.State.Final():
		return Dim, "·"
	case step.Optional:
		return Yellow, "!"
	default:
		return Red, "✗"
	}
}

func outcomeOf(step events.StepStatus) string {
	text := step.Message
	if text == "" {
		text = step.Name + " " + string(step.State)
	}
	if hit := step.Cached; hit != nil {
		return fmt.Sprintf("%s came from the cache, as the job %s left it", step.Name, hit.Job)
	}
	if step.Optional {
		text += ", optional"
	}
	if step.Tries > 0 && step.State.Final() {
		text += fmt.Sprintf(" (%s)", time.Duration(step.ElapsedMS)*time.Millisecond)
	}
	return text
}
