package machine_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/machine"
)

// troubles are what may be sent in place of the command that a job awaits.
var troubles = map[string][]string{
	"acquire":    {"acquire resumed", "acquire resumed", "acquire resumed", "acquire held", "acquire failure=snapshot_missing"},
	"save":       {"save failure=snapshot_failed"},
	"claim":      {"claim e2", "claim e2 in=us", "claim e2 tags=", "claim e2 draining", "survey", "survey limit=1", "survey lost", "survey abandoned", "survey down=eu", "survey down=eu,us", "survey down="},
	"pass":       {"pass holding", "pass leaving", "fail", "fail denied=a.test", "fail stopped leaving", "fail step_timeout", "fail fault", "release"},
	"collect":    {"collect holding", "collect outside=a_file", "collect failure=diff_too_large", "release fault", "pass"},
	"release":    {"release holding", "collect"},
	"seal":       {"seal missing=a_file"},
	"intend":     {"intend other", "acted retry", "acted refused"},
	"acted done": {"acted retry", "acted retry unsure", "acted retry unsure", "acted retry reconciled", "acted refused", "acted unknown"},
}

var interruptions = strings.Split("tick after=1s;tick after=1m;tick lapsed;approve;approve;rerun check0;signal a payload=1;"+
	"signal b;resolve done;resolve retry;submit;submit fingerprint=other;reject;cancel;unreadable;"+
	"exec a;exec b;did ended=1;did ended=1,2 saved;stop;close;close;narrow;widen a.test", ";")

// live draws a job and a life for it, in which any event may be held back or come again. Each event that
// arrives goes to deliver.
func live(t *rapid.T, deliver func(*script, machine.Event)) *script {
	s := newScript(randomJob(newDice(rapid.Uint64().Draw(t, "job"))))
	made := []machine.Event{s.must(t, "submit")}
	s.deliver(made[0])
	for range rapid.IntRange(0, 80).Draw(t, "events") {
		line, move := s.awaited(), rapid.IntRange(0, 19).Draw(t, "move")
		switch {
		case move < 3:
			deliver(s, made[rapid.IntRange(0, len(made)-1).Draw(t, "earlier")])
			continue
		case move == 10 || line == "":
			line = rapid.SampledFrom(interruptions).Draw(t, "interruption")
		case move > 14 && troubles[line] != nil:
			line = rapid.SampledFrom(troubles[line]).Draw(t, "trouble")
		}
		event := s.must(t, line)
		made = append(made, event)
		if move%6 != 4 {
			deliver(s, event)
		}
	}
	return s
}

func (s *script) must(t *rapid.T, line string) machine.Event {
	event, err := s.event(parseCommand(line))
	require.NoError(t, err)
	event.Time = s.now
	return event
}

func justDeliver(s *script, event machine.Event) { s.deliver(event) }

// snapshot is a value as the bus would carry it, in a form that can be compared.
func snapshot[T any](t *rapid.T, value T) string {
	data, err := events.Encode([]T{value})
	require.NoError(t, err)
	decoded, err := events.Decode[any](data)
	require.NoError(t, err)
	text, err := json.Marshal(decoded)
	require.NoError(t, err)
	return string(text)
}

func TestPromisesHoldInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		live(t, func(s *script, event machine.Event) {
			before := s.Job
			_, verdict := s.deliver(event)
			require.NoError(t, audit(before, s.Job, event, verdict, s.now))
		})
	})
}

func TestARepeatedEventAddsNothingAndGetsTheSameVerdict(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		live(t, func(s *script, event machine.Event) {
			_, first := s.deliver(event)
			if event.Tick != nil {
				return // each tick acts on one deadline, and two may have passed
			}
			entry, second := s.deliver(event)
			require.Nil(t, entry)
			require.Equal(t, first, second)
		})
	})
}

func TestAnEventThatWasLoggedIsNeverLoggedAgain(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var logged []machine.Event
		live(t, func(s *script, event machine.Event) {
			if entry, _ := s.deliver(event); entry == nil {
				return
			}
			if event.Tick == nil && event.Survey == nil { // those two say how things stand, which can change back
				logged = append(logged, event)
			}
			for _, earlier := range logged {
				entry, verdict := s.deliver(earlier)
				require.Nil(t, entry)
				require.Nil(t, verdict.Refusal)
			}
		})
	})
}

func TestDecideChangesNothingAndAlwaysDecidesTheSame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		live(t, func(s *script, event machine.Event) {
			// A longer log in the same array shows an append that would write into what others share.
			j := s.Job
			j.Log = slices.Grow(slices.Clone(j.Log), 1)
			longer := j.With(&events.Entry{Type: "another's"})
			input := func() string {
				text, err := json.Marshal([]any{j.Position, longer.Log, event})
				require.NoError(t, err)
				return string(text)
			}
			event.Time = s.now
			before := input()
			entry, verdict := machine.Decide(j, event)
			machine.Owed(j, s.now)
			require.Equal(t, before, input())

			again, sameVerdict := s.deliver(event)
			require.Equal(t, entry, again)
			require.Equal(t, verdict, sameVerdict)
		})
	})
}

func TestTheStoredLogGivesTheSameJobAndTheSameDecisions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		stored := job.Job{Ref: ref}
		catchUp := func(s *script) {
			for _, e := range s.Log[stored.Revision():] {
				stored = stored.With(throughTheBus(t, e))
			}
		}
		s := live(t, func(s *script, event machine.Event) {
			catchUp(s)
			event.Time = s.now
			entry, verdict := machine.Decide(stored, throughTheBus(t, event))
			wantEntry, wantVerdict := s.deliver(event)
			require.Equal(t, snapshot(t, wantEntry), snapshot(t, entry))
			require.Equal(t, snapshot(t, wantVerdict), snapshot(t, verdict))
		})
		catchUp(s)
		require.Equal(t, snapshot(t, s.Job), snapshot(t, stored))
		require.Equal(t, s.Spec(), stored.Spec())
		require.Equal(t, snapshot(t, s.Status()), snapshot(t, stored.Status()))
		require.Equal(t, snapshot(t, machine.Owed(s.Job, s.now)), snapshot(t, machine.Owed(stored, s.now)))
	})
}

func throughTheBus[T any](t *rapid.T, value T) T {
	data, err := events.Encode(value)
	require.NoError(t, err)
	decoded, err := events.Decode[T](data)
	require.NoError(t, err)
	return decoded
}

func TestACancelEndsAJobInAnyStateWithNobodyButWorkers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := live(t, justDeliver)
		fixed := s.Outcome != nil
		_, verdict := s.deliver(s.must(t, "cancel"))
		for n := 0; n < 50 && s.awaited() != ""; n++ {
			s.deliver(s.must(t, s.awaited()))
		}
		state := s.Status().State
		require.True(t, state.Final(), state)
		if !fixed {
			require.Nil(t, verdict.Refusal)
			require.Equal(t, s.ActionOf(events.Promotion).Outcome != events.Done, state == events.Cancelled)
		}
	})
}

func TestATimerIsNeverLateAndNeverSpins(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := live(t, justDeliver)
		for range 3 { // the job's timeout, its executor's and its wait's may all have passed
			s.deliver(s.must(t, "tick"))
		}
		if s.Phase == events.PhaseDone || s.Assignment != nil {
			return
		}
		debt := machine.Owed(s.Job, s.now)
		require.True(t, debt.Wake.After(s.now))
		s.now = debt.Wake.Add(-1)
		entry, _ := s.deliver(s.must(t, "tick"))
		require.Nil(t, entry, "something was due before the timer")
		require.Equal(t, debt.Work, machine.Owed(s.Job, s.now).Work)
	})
}
