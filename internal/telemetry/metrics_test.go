package telemetry

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// live gives a job one entry a second, at these positions.
func live(tenant, jobType string, see func(job.Job), positions ...events.Position) {
	j := job.Job{Ref: events.Ref{Tenant: tenant, ID: events.NewID()}}
	for i, p := range positions {
		entry := &events.Entry{Revision: i + 1, Time: start.Add(time.Duration(i) * time.Second), Position: p}
		if i == 0 {
			entry.Request = &events.Request{Submit: &events.Submission{Job: contract.Job{Contract: &contract.Contract{JobType: jobType}}}}
		}
		j = j.With(entry)
		see(j)
	}
}

var (
	queued  = events.Position{Phase: events.PhaseExecute}
	running = events.Position{Phase: events.PhaseExecute, Assignment: &events.Assignment{}}
	done    = events.Position{Phase: events.PhaseDone, Outcome: &events.Outcome{State: events.Succeeded}}
)

func TestAPhaseIsTimedOnceFromItsFirstEntry(t *testing.T) {
	var timed []string
	live("a", "", func(j job.Job) {
		if s, ok := ended(j); ok {
			timed = append(timed, fmt.Sprint(s.phase, " ", s.to.Sub(s.from)))
		}
	}, queued, running, running, running, queued, queued, running, events.Position{Phase: events.PhaseSeal}, done)
	assert.Equal(t, []string{"queued 1s", "execute 3s", "queued 2s", "execute 1s", "seal 1s"}, timed)
}

func TestInventedLabelsShareOneSeries(t *testing.T) {
	m := StartMetrics()
	for i := range mostKinds + 50 {
		live("noisy", fmt.Sprint("type-", i), Logged, queued, done)
	}
	live("noisy", "type-0", Logged, queued, done)
	live("quiet", "x"+strings.Repeat("é", 500), Logged, queued, done)

	assert.Equal(t, mostKinds+2, testutil.CollectAndCount(m.finished))
	assert.InDelta(t, 50, testutil.ToFloat64(m.finished.WithLabelValues("noisy", "succeeded", "", other, other, other)), 0)
	assert.InDelta(t, 2, testutil.ToFloat64(m.finished.WithLabelValues("noisy", "succeeded", "", "type-0", "", "")), 0)
	assert.InDelta(t, 1, testutil.ToFloat64(m.finished.WithLabelValues("quiet", "succeeded", "", "x"+strings.Repeat("é", 63), "", "")), 0)
	faults, err := testutil.GatherAndLint(m.registry)
	require.NoError(t, err)
	assert.Empty(t, faults)
}
