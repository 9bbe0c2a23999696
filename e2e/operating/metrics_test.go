package operating

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// scrape returns each series by its name and labels, as Prometheus's text format writes them.
func scrape(t *testing.T, url string) map[string]float64 {
	t.Helper()
	status, text := get(t, url+"/metrics")
	require.Equal(t, http.StatusOK, status, text)
	faults, err := promlint.New(strings.NewReader(text)).Lint()
	require.NoError(t, err)
	require.Empty(t, faults)
	series := map[string]float64{}
	for line := range strings.Lines(text) {
		if i := strings.LastIndex(line, " "); !strings.HasPrefix(line, "#") {
			series[line[:i]], err = strconv.ParseFloat(strings.TrimSpace(line[i:]), 64)
			require.NoError(t, err)
		}
	}
	return series
}

func awaitSeries(t *testing.T, w *harness.World, url string, want map[string]float64) {
	t.Helper()
	for name, value := range want {
		w.Eventually(fmt.Sprint(name, " is ", value), func() bool {
			got, ok := scrape(t, url)[name]
			return ok && got == value
		})
	}
}

func TestMetricsFollowQueuesPhasesDenialsAndCost(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure(`
pools:
  small: {region: home, rates: {currency: EUR, sandbox_hour: 3600}}
  large: {region: home, tags: [gpu]}`)
	url := w.Up(harness.Watched, "--pool=small", "--slots=1").WatchURL()
	awaitSeries(t, w, url, map[string]float64{
		`triplane_queue_depth{pool="large",tenant="default"}`:          0,
		`triplane_executors{pool="small",region="home",state="ready"}`: 1,
		`triplane_executors{pool="large",region="home",state="ready"}`: 0,
		`triplane_executor_slots{pool="small",state="free"}`:           1,
		`triplane_region_down{region="home"}`:                          0,
	})

	held := w.Submit(`
steps: [{name: held, run: "` + harness.Hold + `; getent ahostsv4 denied.test; true"}]
agent_compute_contract: {job_type: repair, owner: web, business_surface: shop}`)
	w.AwaitHold(1)
	next := w.Submit("steps: [{name: next, run: exit 1}]")
	w.Submit("steps: [{name: stuck, run: 'true'}]\nagent_compute_contract: {execution_plane: {requires: [gpu]}}")
	awaitSeries(t, w, url, map[string]float64{
		`triplane_queue_depth{pool="small",tenant="default"}`: 1,
		`triplane_queue_depth{pool="large",tenant="default"}`: 2,
		`triplane_executor_slots{pool="small",state="busy"}`:  1,
	})

	w.Release()
	first, second := w.Await(held, harness.Final), w.Await(next, harness.Final)
	require.Equal(t, events.Succeeded, first.State)
	require.NotEmpty(t, first.Blocked)
	w.Run("status", "aaaaaaaaaaaaaaaaaaaa").Exits(2)
	awaitSeries(t, w, url, map[string]float64{
		`triplane_jobs_submitted_total{tenant="default"}`: 3,
		`triplane_jobs_finished_total{business_surface="shop",job_type="repair",owner="web",reason="",state="succeeded",tenant="default"}`: 1,
		`triplane_jobs_finished_total{business_surface="",job_type="",owner="",reason="step_failed",state="failed",tenant="default"}`:      1,
		`triplane_phase_seconds_count{phase="queued"}`:                          2,
		`triplane_phase_seconds_count{phase="execute"}`:                         2,
		`triplane_phase_seconds_count{phase="receipt"}`:                         2,
		`triplane_job_seconds_count{tenant="default"}`:                          2,
		`triplane_network_denials_total{reason="not_allowed",tenant="default"}`: float64(first.Blocked[0].Count),
		`triplane_refusals_total{code="not_found",tenant="default"}`:            1,
		`triplane_queue_depth{pool="small",tenant="default"}`:                   0,
		`triplane_queue_depth{pool="large",tenant="default"}`:                   1,
		`triplane_stream_messages{stream="TRIPLANE_DEAD"}`:                      0,
	})
	assert.Positive(t, first.Cost.Amount)
	assert.InDelta(t, first.Cost.Amount+second.Cost.Amount, scrape(t, url)[`triplane_job_cost_total{currency="EUR",tenant="default"}`], 1e-9)
}
