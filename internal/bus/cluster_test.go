package bus_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
)

func TestAClusterGainsReplicasAndOutlastsANodeThatStops(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	b, service := c.dial("n1"), c.dial("n2")
	waiting := make(chan error, 1)
	go func() { waiting <- service.AwaitProvision(t.Context()) }()
	c.provision(b, 0)
	require.NoError(t, bustest.Receive(t, waiting))
	publish(t, c.pin("n1"), sealSubject, "from one replica")

	c.provision(b, 3)
	leader := c.leader(b, bus.JobLog, 2)
	log := &counter{subject: newRef().LogSubject()}
	onLeader := c.dial(leader)
	first, second := log.write(t, onLeader), log.write(t, b)
	awaitProgress(t, first, second)

	c.nodes[leader].Stop()
	awaitProgress(t, first, second)
	assert.NotEqual(t, leader, onLeader.Conn.ConnectedServerName())
	log.requireWhole(t, b)

	handler, bodies := noting(succeed)
	consume(t, onLeader, seals, handler)
	assert.Equal(t, "from one replica", bustest.Receive(t, bodies))
	c.provision(b, 3) // as at a restart while a node is down
}

// The node that takes a stream names a subject for the chunks by one route, and says that it listens by another.
func TestAStreamIsRestoredThroughANodeThatHearsLateWhoTakesIt(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	b := c.pin("n1")
	c.provision(b, 3)
	publish(t, b, sealSubject, "kept")
	require.NoError(t, b.Suspend(t.Context(), seals, time.Hour))
	js := bustest.JetStream(t, b.Conn)
	require.Eventually(t, func() bool {
		stream, err := js.Stream(t.Context(), string(bus.Work))
		return err == nil && stream.CachedInfo().State.Consumers == 1
	}, bustest.Patience, 10*time.Millisecond, "the stream's leader knows of no consumer")
	var saved bytes.Buffer
	snapshot, err := b.Snapshot(t.Context(), bus.Work, &saved)
	require.NoError(t, err)

	c.late.Store(new("$JS.SNAPSHOT.RESTORE."))
	for name := range c.nodes { // the cluster chooses which node takes it
		through := c.pin(name)
		require.NoError(t, through.Drop(t.Context(), bus.Work))
		require.NoError(t, through.Restore(t.Context(), bus.Work, snapshot, 3, bytes.NewReader(saved.Bytes())))
		require.NoError(t, through.Resume(t.Context(), seals))
	}
	handler, bodies := noting(succeed)
	consume(t, b, seals, handler)
	assert.Equal(t, "kept", bustest.Receive(t, bodies))
}

func TestReplicasNeedACluster(t *testing.T) {
	t.Parallel()
	require.ErrorContains(t, bustest.Start(t).Connect().Provision(t.Context(), bus.Plan{Replicas: 3}), "not part of a cluster")
}
