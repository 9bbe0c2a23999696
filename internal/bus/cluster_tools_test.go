//go:build tools

package bus_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
)

// This needs no other program, but waits out the server's own timers. To the rest, a node that is cut off is
// one that was killed.
func TestToolAClusterOutlastsAPartition(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.provision(c.dial("n1"), 3)
	leader := c.leader(c.dial("n1"), bus.JobLog, 2)
	other := map[string]string{"n1": "n2", "n2": "n3", "n3": "n1"}[leader]
	stranded, spared := c.dial(leader), c.pin(other)
	log := &counter{subject: newRef().LogSubject()}
	first, second := log.write(t, stranded), log.write(t, c.dial(other))
	awaitProgress(t, first, second)

	woken := make(chan string, 8)
	consume(t, stranded, bus.DueTimers, func(_ context.Context, m bus.Message) error { woken <- m.Subject; return nil })
	handler, bodies := noting(succeed)
	consume(t, stranded, seals, handler)
	publish(t, spared, sealSubject, "before")
	assert.Equal(t, "before", bustest.Receive(t, bodies))
	bustest.AwaitEmpty(t, spared, bus.Work)
	job := newRef()
	require.NoError(t, spared.SetTimer(t.Context(), job, time.Now().Add(2*time.Second)))

	cut := time.Now()
	c.nodes[leader].cut.Store(true)
	awaitProgress(t, second)
	t.Log("the majority writes again after", time.Since(cut))
	awaitProgress(t, first)
	t.Log("the stranded client writes again after", time.Since(cut))
	assert.NotEqual(t, leader, stranded.Conn.ConnectedServerName())
	assert.Contains(t, bustest.Receive(t, woken), job.ID)
	c.leader(spared, bus.Work, 1)
	publish(t, spared, sealSubject, "during")
	for body := ""; body != "during"; { // the first may come again
		body = bustest.Receive(t, bodies)
	}

	c.nodes[leader].cut.Store(false)
	// Until it hears of the election, the node still takes itself for the leader, and answers from its old copy.
	healed, written := c.dial(leader), log.acknowledged.Load()
	require.Eventually(t, func() bool {
		last, err := healed.Last(t.Context(), bus.JobLog, log.subject)
		return err == nil && int64(len(last.Data)) >= written && c.leader(healed, bus.JobLog, 2) != leader
	}, bustest.Patience, 50*time.Millisecond)
	log.requireWhole(t, healed)
}
