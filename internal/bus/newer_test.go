package bus_test

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestNoNodeOfANewerReleasesClusterIsUsed(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), bustest.Patience)
	defer cancel()
	c := startCluster(t)
	js := bustest.JetStream(t, c.dial("n1").Conn)
	require.Eventually(t, func() bool { // until the nodes have met
		once, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		_, err := js.CreateStream(once, jetstream.StreamConfig{Name: string(bus.Leases), Replicas: 3, Metadata: map[string]string{"triplane.layout": "1000"}})
		return err == nil
	}, bustest.Patience, 100*time.Millisecond)

	for name := range c.nodes {
		b := c.dial(name)
		require.ErrorIs(t, b.Provision(ctx, bus.Plan{Tenants: []string{events.DefaultTenant}, Replicas: 1}), events.ErrNewer)
		require.ErrorIs(t, b.AwaitProvision(ctx), events.ErrNewer)
	}
	streams, err := c.dial("n1").Streams(ctx)
	require.NoError(t, err)
	assert.Equal(t, []bus.Stream{bus.Leases}, streams)
	leases, err := js.Stream(ctx, string(bus.Leases))
	require.NoError(t, err)
	assert.Equal(t, 3, leases.CachedInfo().Config.Replicas)
}
