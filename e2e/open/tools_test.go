//go:build tools

package open

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/fixture"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

func TestToolTheTypeScriptClientDrivesAFix(t *testing.T) {
	t.Parallel()
	w := up(t)
	examples := filepath.Join(harness.Project(t), "examples")
	w.Sh(".", fmt.Sprintf("find %q -maxdepth 1 -type f -exec cp {} . ';'; cp -R %q .", examples+"/mcp-node", examples+"/fix-test/shop"))
	require.NotContains(t, w.Read("package-lock.json"), `"resolved"`, "the lock file must not tie anybody to one registry")
	for _, args := range [][]string{{"ci", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"}, {"run", "check"}} {
		npm := exec.CommandContext(t.Context(), "npm", args...) // in the tester's own environment, which has npm's registry and cache
		npm.Dir = w.Dir
		said, err := npm.CombinedOutput()
		require.NoError(t, err, "%s", said)
	}

	run := w.Launch(w.Program("node", "fix.js", "shop")).Wait()
	id := strings.TrimSpace(run.OK())
	assert.Equal(t, events.ForApproval, box{w, id}.status().WaitingFor)
	e := w.UnfinishedEvidence(id)
	assert.Contains(t, run.Stderr, "sealed as "+e.Digest)
	assert.Contains(t, e.File(receipt.PatchFile), "+echo $((($1 * (100 - $2) + 50) / 100))\n")
	assert.NotContains(t, e.File(receipt.PatchFile), "new mode")
	assert.Contains(t, e.File("commands/1.stdout"), "FAIL")
	assert.NotContains(t, e.File("logs/unit.stdout"), "FAIL")
	assert.Len(t, sent(e), 4)
	w.Run("approve", id, "--digest", e.Digest).OK()
	w.Run("wait", id).OK()
}

func TestToolAnOpenJobOnTheStrongerDrivers(t *testing.T) {
	t.Parallel()
	for _, class := range []string{"gvisor", "microvm"} {
		t.Run(class, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t)
			w.Patience = 5 * time.Minute // for an emulated machine
			if class == "microvm" {
				w.Run("microvm", "prepare", fixture.KernelPackage(t), "--out", "kernel").OK()
				w.Configure("drivers: {microvm: {kernel: ./kernel}}")
			}
			executor := w.ServeAll()["executor"]
			w.Write("shop/price", "41\n")
			b := open(w, "--isolation", class, "--dir", "shop")

			result := b.fed("in\n", "exec", script("cat price -; echo err >&2; exit 7", "-i")...).Exits(7)
			assert.Equal(t, []string{"41\nin\n", "err\n"}, []string{result.Stdout, result.Stderr})
			assert.Equal(t, "24 80\r\n", b.sh("stty size", "-t").OK())
			server := b.detach("trap 'exit 6' USR1; echo ready; sleep 800 & wait")
			b.do("kill", server, "-s", "USR1").OK()
			b.do("attach", server).Exits(6)
			w.Write("fix/price", "42\n")
			w.Run("sandbox", "cp", "fix/.", b.id+":").OK()

			running := w.Launch(b.command("exec", script("echo ready; exec sleep 800")...))
			running.Await("ready")
			executor.Restart()
			running.Wait().Exits(125)
			assert.Equal(t, "42\n", w.Run("sandbox", "cp", b.id+":price", "-").OK())
			b.do("stop").OK()
			assert.Empty(t, b.holds())
			assert.Equal(t, "ready\n", b.do("output", server).Exits(6).Stdout)

			assert.Equal(t, class, harness.JSON[events.Status](b.do("close", "--json").Exits(0)).Driver)
			assert.Contains(t, w.Evidence(b.id).File(receipt.PatchFile), "-41\n+42\n")
			assert.Empty(t, w.Leaks())
		})
	}
}
