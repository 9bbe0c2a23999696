package rates

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestIntakesShareEachAllowance(t *testing.T) {
	server := bustest.Start(t)
	busy, calm, free := Key{"payments", events.RoleSubmit}, Key{"search", events.RoleSubmit}, Key{"payments", events.RoleRead}
	daily := config.Rate{Requests: 4, Per: 24 * time.Hour}
	allowances := map[Key]config.Rate{busy: daily, calm: daily, free: {}}
	here, there := New(server.Connect(), allowances), New(server.Connect(), allowances)
	require.NoError(t, there.bus.Conn.Flush())
	left := func(l *Limiter, n int) func() bool {
		return func() bool { return int(l.buckets[busy].Tokens()) == n }
	}

	for range 3 {
		require.Zero(t, here.Take(busy))
	}
	require.Eventually(t, left(there, 1), bustest.Patience, time.Millisecond)
	require.Zero(t, there.Take(busy))
	require.Eventually(t, left(here, 0), bustest.Patience, time.Millisecond)
	for range 10 {
		for _, l := range []*Limiter{here, there} {
			assert.InDelta(t, 6, l.Take(busy).Hours(), 0.1, "a refusal costs nothing, and no request counts twice")
			assert.Zero(t, l.Take(free))
		}
	}
	assert.Zero(t, here.Take(calm))
}
