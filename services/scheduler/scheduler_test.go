package scheduler

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestAnEventThatBreaksTheCoreFailsItsJob(t *testing.T) {
	r := newRig(t, 1)
	// Intake would never admit a step of no kind.
	spec := contract.Job{Steps: []contract.Step{{WaitFor: "go"}, {}}}.WithDefaults()
	ref := events.Ref{Tenant: events.DefaultTenant, ID: events.NewID()}
	require.Nil(t, refusal(r, bus.InboxSubject(ref), events.Request{ID: "1", Submit: &events.Submission{Job: spec}}))
	require.ErrorContains(t, refusal(r, bus.InboxSubject(ref), events.Request{ID: "2", Signal: &events.Signal{Name: "go"}}), "dead letter")

	j := r.load(ref)
	require.NotNil(t, j.Outcome)
	assert.Equal(t, events.ReasonDeadLetter, j.Outcome.Reason)
}
