//go:build tools

package bench

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// BenchmarkFinishedJobs times commands and start-up with 100,000 finished jobs and with 10,000. None may take
// more than twice as long.
func BenchmarkFinishedJobs(b *testing.B) {
	many, few := seeded(b, 100_000 / *shrink), seeded(b, 10_000 / *shrink)
	// One job in ten has failed, so these reach as far into the archive as into NATS.
	failed := recent() / 5
	for _, m := range []struct {
		name       string
		rounds     int
		reset, run func(*deployment)
	}{
		{name: "list", rounds: 100, run: func(d *deployment) { d.list(50) }},
		{name: "list-into-archive", rounds: 20, run: func(d *deployment) { d.list(failed, "--state", "failed", "--limit", fmt.Sprint(failed)) }},
		{name: "list-oldest-by-name", rounds: 20, run: func(d *deployment) { d.list(1, "--name", "rare") }},
		{name: "status-recent", rounds: 100, run: func(d *deployment) { d.status(d.ids[len(d.ids)-1-rand.IntN(recent())]) }},
		{name: "status-archived", rounds: 100, run: func(d *deployment) { d.status(d.ids[rand.IntN(len(d.ids)-2*recent())]) }},
		{name: "start-up", rounds: 20, reset: func(d *deployment) { d.server.Stop() }, run: (*deployment).start},
		{name: "start-up-after-kill", rounds: 20, reset: (*deployment).crash, run: (*deployment).start},
	} {
		contend := func(d *deployment) contender {
			c := contender{name: fmt.Sprint(len(d.ids), "-jobs"), run: func() { m.run(d) }}
			if m.reset != nil {
				c.reset = func() { m.reset(d) }
			}
			return c
		}
		b.Run(m.name, func(b *testing.B) {
			assert.LessOrEqual(b, compare(b, max(m.rounds / *shrink, 3), contend(many), contend(few)), 2.0)
			load, _ := os.ReadFile("/proc/loadavg")
			b.Logf("load average: %s", strings.TrimSpace(string(load)))
		})
	}
}

// deployment is an `up` with the default config, and the ids of its finished jobs, oldest first.
type deployment struct {
	*harness.World
	b      *testing.B
	server *harness.Process
	ids    []string
}

func (d *deployment) start() { d.server = d.Up() }

// crash runs a job first, so that NATS has something to recover.
func (d *deployment) crash() {
	d.RunJob(`steps: [{run: "true"}]`)
	d.server.Kill()
}

func (d *deployment) list(want int, flags ...string) {
	require.Equal(d.b, 1+want, strings.Count(d.Run(append([]string{"list"}, flags...)...).OK(), "\n"))
}

func (d *deployment) status(id string) {
	require.True(d.b, harness.JSON[events.Status](d.Run("status", id, "--json")).State.Final())
}
