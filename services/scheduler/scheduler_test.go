package scheduler

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestAnEventThatBreaksTheCoreFailsItsJob(t *testing.T) {
	b := bustest.Start(t).Connect()
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- Run(ctx, b, &config.Config{}, stores.Local(t.TempDir(), t.TempDir())) }()
	defer func() { stop(); <-stopped }()

	// Intake would never admit a step of no kind.
	spec := contract.Job{Steps: []contract.Step{{WaitFor: "go"}, {}}}.WithDefaults()
	ref := events.Ref{Tenant: events.DefaultTenant, ID: events.NewID()}
	verdict, err := bus.Ask(ctx, b, bus.InboxSubject(ref), events.Request{ID: "1", Submit: &events.Submission{Job: spec}})
	require.NoError(t, err)
	require.Nil(t, verdict.Refusal)
	verdict, err = bus.Ask(ctx, b, bus.InboxSubject(ref), events.Request{ID: "2", Signal: &events.Signal{Name: "go"}})
	require.NoError(t, err)
	require.ErrorContains(t, verdict.Refusal, "dead letter")

	j, err := joblog.New(b, stores.Local(t.TempDir(), t.TempDir())).Load(ctx, ref)
	require.NoError(t, err)
	require.NotNil(t, j.Outcome)
	assert.Equal(t, events.ReasonDeadLetter, j.Outcome.Reason)
}
