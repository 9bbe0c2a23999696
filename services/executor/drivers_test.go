package executor

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// stated is a driver that has only a profile. No real one has a bound on its boxes, or a sweep that is sure to fail.
type stated struct {
	sandbox.Driver
	name        string
	concurrency int
}

func (d stated) Profile() fleet.Profile {
	return fleet.Profile{Driver: d.name, Capabilities: events.Capabilities{Concurrency: d.concurrency}}
}

func (stated) Sweep(context.Context) error { return errors.New("stuck") }

// unanswered is an executor with no scheduler, so each job that it accepts keeps its slot.
func unanswered(t *testing.T, slots int, drivers ...sandbox.Driver) *Executor {
	t.Parallel()
	c := &config.Config{}
	e, err := New(t.Context(), bustest.Start(t).Connect(), Options{
		Drivers: drivers, Pool: config.DefaultPool, Config: c, Stores: stores.Open(c, t.TempDir(), t.TempDir()), Dir: t.TempDir(), Slots: slots,
	})
	require.NoError(t, err)
	t.Cleanup(func() { e.shift.end(); e.serving.Wait() })
	return e
}

func offerFor(driver string) work.Item {
	return work.Item{Job: events.Ref{Tenant: "a", ID: events.NewID()}, Driver: driver, Submission: &events.Submission{Job: contract.Job{}.WithDefaults()}}
}

func TestADriverAtItsBoundLeavesTheSlotsToTheOthers(t *testing.T) {
	e := unanswered(t, 3, stated{name: "wide"}, stated{name: "narrow", concurrency: 1})
	require.Nil(t, e.accept(offerFor("absent")))
	require.Equal(t, "narrow", e.accept(offerFor("narrow")).Driver.Profile().Driver)

	reply := e.consider(offerFor("narrow"))
	assert.False(t, reply.Claimed)
	assert.Equal(t, fleet.Room{Free: 2, Drivers: map[string]int{"narrow": 0}, Serial: reply.Room.Serial}, reply.Room)

	require.NotNil(t, e.accept(offerFor("wide")))
	require.NotNil(t, e.accept(offerFor("wide")))
	require.Nil(t, e.accept(offerFor("wide")), "the drivers share the slots")
}

func TestEveryDriverIsSweptAlthoughOneFails(t *testing.T) {
	e := unanswered(t, 1, stated{name: "first"}, stated{name: "second"})
	assert.Equal(t, "first: stuck\nsecond: stuck", e.sweep(events.Ref{}).Problem)
}

func TestAnImageThatLostItsDigestIsNotTakenForTheHosts(t *testing.T) {
	a := &assignment{terms: contract.ExecutionPlane{Image: "debian:12"}, submission: &events.Submission{}}
	require.ErrorContains(t, a.unenforceable(), "without the digest of its image debian:12")
}
