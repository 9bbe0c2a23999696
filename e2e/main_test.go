// Package e2e tests the built binary from outside, as its users meet it.
package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/git/gittest"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestMain(m *testing.M) { harness.Main(m) }

// shop is a repository whose test fails until shopFix has run.
var shop = harness.Files{
	"price.sh":   "echo 41\n",
	"test.sh":    gittest.Exec + "#!/bin/sh\ntest \"$(sh price.sh)\" = 42\n",
	".gitignore": "/build/\n",
}

const shopFix = `
name: fix-price
source: {git: ./shop}
steps:
  - name: fix
    run: echo 'echo 42' >price.sh; echo fixed
checks:
  - {name: unit, run: ./test.sh}
`

// heldJob stays in its step, named held, until the world releases it.
const heldJob = `
steps:
  - name: held
    run: echo before; ` + harness.Hold + `; echo after
`

func requireSucceeded(t *testing.T, status events.Status) {
	t.Helper()
	requireEnded(t, status, events.Succeeded, "")
}

func requireEnded(t *testing.T, status events.Status, state events.State, reason events.Reason) {
	t.Helper()
	require.Equal(t, events.Outcome{State: state, Reason: reason}, events.Outcome{State: status.State, Reason: status.Reason}, status.Message)
}

// statusOf parses what a command printed with --json.
var statusOf = harness.JSON[events.Status]

// limitsHold reports whether the world's user can cap memory, which takes root or a delegated cgroup.
func limitsHold(w *harness.World) bool {
	type finding struct{ Name, State string }
	for _, f := range harness.JSON[struct{ Checks []finding }](w.Run("doctor", "--json").Exits(0)).Checks {
		if f.Name == "limits" && f.State != "ok" {
			return false
		}
	}
	return true
}
