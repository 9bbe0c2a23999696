package machine_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/machine"
)

var anyCommand = contract.Step{Run: contract.Command{Shell: "true"}}

func (s *script) do(t *testing.T, line string) work.Verdict {
	t.Helper()
	event, err := s.event(parseCommand(line))
	require.NoError(t, err)
	_, verdict := s.deliver(event)
	return verdict
}

func submittedWith(t *testing.T, steps ...contract.Step) *script {
	s := newScript(contract.Job{Steps: steps}.WithDefaults())
	s.do(t, "submit")
	return s
}

// wakesWithin counts the timers that fire for a job to which nothing happens.
func (s *script) wakesWithin(d time.Duration) (n int) {
	for now := machine.Owed(s.Job, s.now).Wake; now.Sub(s.now) <= d; now = machine.Owed(s.Job, now).Wake {
		n++
	}
	return n
}

func TestJobsThatPileUpAreSeldomWoken(t *testing.T) {
	const week = 7 * 24 * time.Hour
	assert.Equal(t, 7, submittedWith(t, contract.Step{WaitFor: "go"}).wakesWithin(week))

	queued := submittedWith(t, anyCommand)
	queued.do(t, "survey")
	assert.Equal(t, 1, queued.wakesWithin(5*time.Minute))
	assert.Equal(t, 3, queued.wakesWithin(time.Hour))
}

func TestAnOrderDoesNotGrowWithTheStepsBeforeIt(t *testing.T) {
	s := submittedWith(t, slices.Repeat([]contract.Step{anyCommand}, 30)...)
	order := s.do(t, "claim").Order
	for finished := 1; finished <= 30; finished++ {
		report := s.report(parseCommand("pass"))
		report.Progress.Layers = order.Lasting()
		_, verdict := s.deliver(machine.Event{Report: report})
		_, repeated := s.deliver(machine.Event{Report: report})
		require.Equal(t, verdict, repeated)
		if finished < 30 {
			require.Len(t, verdict.Order.Steps, 1)
		}
		order = verdict.Order.After(order)
		require.Equal(t, s.Checkpoints(events.StageStep), order.Steps)
		require.Len(t, order.Steps, finished)
	}
}
