package executor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/fleet"
)

func TestALeaseIsTakenAlthoughItsFirstRenewalGoesUnanswered(t *testing.T) {
	t.Parallel()
	server, renewals := bustest.Start(t), 0
	b := server.ConnectHasty()
	l := &lease{bus: b, announce: func() fleet.Lease {
		if renewals++; renewals == 2 {
			server.Resume()
			b.Slack = bustest.Patience
		}
		return fleet.Lease{Executor: "one"}
	}}
	server.Stop()
	require.Eventually(t, b.Conn.IsReconnecting, bustest.Patience, time.Millisecond)

	require.NoError(t, l.take(t.Context()))
	assert.Equal(t, 2, renewals)
	until, err := fleet.HeldUntil(t.Context(), b, "one", "", time.Time{})
	require.NoError(t, err)
	assert.NotZero(t, until)
}
