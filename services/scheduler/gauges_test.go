package scheduler

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
)

func TestTheDepthCountsOnlyJobsThatMoreExecutorsWouldStart(t *testing.T) {
	r := newRig(t, 1)
	r.executor("gpu", 1)
	r.submit("three", "gpu")
	r.next()
	for range 5 {
		r.queue(events.ReasonExecutorsBusy, "three", "gpu")
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(Gauges(r.bus, r.config))
	families, err := registry.Gather()
	require.NoError(t, err)
	sums := map[string]int{}
	for _, family := range families {
		for _, series := range family.GetMetric() {
			sums[family.GetName()] += int(series.GetGauge().GetValue())
		}
	}
	assert.Equal(t, 2, sums["triplane_queue_depth"])
	assert.Equal(t, 3, sums["triplane_queue_held"])
}
