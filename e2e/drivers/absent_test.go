package drivers

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/oci/ocitest"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestWhatNoDriverCanEnforceIsRefusedWithTheRemedy(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure(bare)
	w.Up()
	assert.Regexp(t, `job.yaml:2: .*isolation: gvisor is not available: the native driver gives namespace; .*without the gvisor driver: .*later/runsc`,
		refusal(w, quickJob+plane("isolation: gvisor")))
	assert.Regexp(t, `isolation: microvm is not available: .*without the microvm driver: .*triplane microvm prepare`, refusal(w, quickJob+plane("isolation: microvm")))

	var registry ocitest.Store
	registry.Tag("1", registry.Build("linux/s390x", nil, layerOf(t, "bin/true", nil)).Digest.String())
	assert.Contains(t, refusal(w, quickJob+plane("image: '"+ocitest.Serve(t, &registry)+"/tools:1'")), "the image is for linux/s390x, and the native driver runs "+ocitest.Platform)
	assert.Empty(t, harness.JSON[[]events.Status](w.Run("list", "--json")), "a refused job is not stored")

	executors := harness.JSON[[]events.Executor](w.Run("executors", "--json"))
	require.Len(t, executors, 1)
	require.Len(t, executors[0].Drivers, 1)
	assert.True(t, executors[0].Drivers[0].Has(events.FeatureBrokering))
	assert.Len(t, executors[0].Absent, 2)
	assert.Regexp(t, `(?s)native +class namespace, on linux .*features: .*oci_images.*network: deny_all, .*gvisor +absent: .*microvm +absent: `, w.Run("executors", "--profiles").OK())
}

func TestAnAbsentDriverIsAFailureOnlyIfThePoolNamesIt(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Configure(bare + "pools: {default: {region: eu}, strong: {region: eu, driver: microvm}}")
	report := doctor(w, 0)
	assert.Equal(t, "ok", report["sandbox"].State)
	assert.Equal(t, "ok", report["driver native"].State)
	assert.Equal(t, "warning", report["driver gvisor"].State)
	assert.Regexp(t, `(?s)triplane microvm prepare.*the pool strong`, report["driver microvm"].Detail)

	const lacks = `the pool strong needs the microvm driver: .*triplane microvm prepare`
	report = doctor(w, 1, "--pool=strong")
	assert.Regexp(t, lacks, report["sandbox"].Detail)
	assert.Equal(t, "failed", report["driver microvm"].State)
	assert.Regexp(t, lacks, w.Run("up", "--pool=strong").Exits(1).Stderr)
}
