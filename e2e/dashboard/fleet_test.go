//go:build tools

package dashboard

import (
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
)

func TestToolTheFleet(t *testing.T) {
	t.Parallel()
	s := up(t, `pools: {eu: {region: eu-west, tags: ["toolchain:node"]}, us: {region: us-east}}`, natsOnLoopback, "--pool=eu", "--slots=2")
	s.Serve("executor", "--pool=us", "--slots=4")
	s.seed(t, 40)
	s.Run("drive", "create", "npm-cache", "--size=1MiB", "--region=eu-west", "--expire-after=30d").OK()
	const inEurope = "agent_compute_contract: {execution_plane: {region: eu-west}}\n"
	kept := s.RunJob(`
agent_compute_contract:
  execution_plane: {region: eu-west, persistent: true, drives: [{name: npm-cache, path: /tmp/cache, mode: write}]}
sandbox: {key: alice-shop}
steps: [{run: "head -c 65536 /dev/urandom | tee kept >/tmp/cache/package"}]`)
	require.Equal(t, events.Succeeded, kept.State, kept.Message)
	for range 3 {
		enqueue(t, s.operator, inEurope+"steps: [{run: sleep 600}]")
	}

	b := s.signIn(t, s.operator.Token, "/ui/fleet")
	b.awaitText("#executors header", "2 of 2 slots in use")
	assert.Equal(t, []string{"Region eu-west", "Region us-east"}, b.texts("#executors h2"))
	b.awaitText(".fleet-tile", "Slots free\n4 of 6")
	b.awaitText(".fleet-tile", "Jobs queued\n1")
	b.awaitText("tr", "Every executor that fits is busy\t1")
	b.awaitText(".plot-legend", "succeeded 37\nfailed 4")
	b.awaitText("#sandboxes tr", "alice-shop\tstopped")
	b.awaitText("#sandboxes tr", "in 7d")
	b.awaitText("#snapshots tr", kept.Sandbox.Left.ID)
	b.awaitText("#drives tr", "64 KiB of 1 MiB\tin 30d")
	b.look("fleet")

	b.choose("#window", "10m")
	b.until(saying(".plot-legend", "failed 0"))
	eval[bool](b, shown(".plot-area")+"[0].focus() ?? true")
	b.press(kb.ArrowLeft)
	b.await(".plot-times[data-period]")

	b.click("#executors section:last-child button", "Drain")
	b.awaitText("#executors section:last-child .badge", "drained")
	b.awaitText(".fleet-tile", "Slots free\n0 of 2")
	b.click("#executors button", "Resume")
	b.awaitText(".fleet-tile", "Slots free\n4 of 6")

	reader := s.signIn(t, s.token(t, "ann", events.RoleRead), "/ui/fleet")
	reader.await("#executors table")
	assert.Empty(t, reader.texts("#executors button"))
}
