package fleet

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
)

func heldUntil(t *testing.T, b *bus.Bus, executor string) time.Time {
	t.Helper()
	until, err := HeldUntil(t.Context(), b, executor, "", time.Time{})
	require.NoError(t, err)
	return until
}

func live(t *testing.T, b *bus.Bus) (names []string) {
	t.Helper()
	leases, err := Live(t.Context(), b)
	require.NoError(t, err)
	for _, lease := range leases {
		names = append(names, lease.Executor)
	}
	return names
}

func TestALeaseHoldsFromItsRenewalUntilItLapses(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t).Connect()
	lease := Lease{Executor: "one"}
	for range 2 {
		before := time.Now()
		require.NoError(t, Renew(t.Context(), b, lease))
		assert.WithinRange(t, heldUntil(t, b, "one").Add(-LeaseTime), before, time.Now())
	}
	assert.Equal(t, []string{"one"}, live(t, b))

	<-time.After(time.Until(heldUntil(t, b, "one")))
	assert.Empty(t, live(t, b))
}

func TestALeaseHoldsOnlyTheJobsThatItNames(t *testing.T) {
	t.Parallel()
	b, assigned := bustest.Start(t).Connect(), time.Now().Add(-time.Minute)
	for executor, jobs := range map[string]*[]string{"holder": {"other", "job"}, "busy": {"other"}, "idle": {}, "older": nil} {
		require.NoError(t, Renew(t.Context(), b, Lease{Executor: executor, Jobs: jobs}))
		until, err := HeldUntil(t.Context(), b, executor, "job", assigned)
		require.NoError(t, err)
		if executor == "holder" || executor == "older" {
			assert.Greater(t, until.Sub(assigned), time.Minute, executor)
		} else {
			assert.Equal(t, LeaseTime, until.Sub(assigned), executor)
		}
	}
}

func TestALeaseThatIsEndedUnreadableOrMissingDoesNotHold(t *testing.T) {
	t.Parallel()
	b := bustest.Start(t).Connect()
	require.NoError(t, Renew(t.Context(), b, Lease{Executor: "ended"}))
	require.NoError(t, Renew(t.Context(), b, Lease{Executor: "ended", Ended: true}))
	_, err := bus.Publish(t.Context(), b, leasePrefix+"unreadable", "no lease")
	require.NoError(t, err)
	for _, executor := range []string{"ended", "unreadable", "missing"} {
		assert.Zero(t, heldUntil(t, b, executor), executor)
	}
	assert.Empty(t, live(t, b))
}

// A scheduler that took silence for a lapse would give jobs away each time that NATS restarts.
func TestAServerThatIsAwayIsNoLapse(t *testing.T) {
	t.Parallel()
	server := bustest.Start(t)
	b := server.Connect()
	require.NoError(t, Renew(t.Context(), b, Lease{Executor: "one"}))
	until, hasty := heldUntil(t, b, "one"), server.ConnectHasty()
	server.Stop()
	_, err := HeldUntil(t.Context(), hasty, "one", "", time.Time{})
	require.Error(t, err)
	server.Resume()
	assert.Equal(t, until, heldUntil(t, server.Connect(), "one"))
}
