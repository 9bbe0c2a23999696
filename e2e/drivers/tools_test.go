//go:build tools

package drivers

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/e2e/network/upstream"
	"github.com/triplane-run/triplane/internal/fixture"
	"github.com/triplane-run/triplane/internal/oci/ocitest"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// each has, for every class, the driver that gives it and how its runtime is named.
var each = []struct {
	class           contract.Isolation
	driver, runtime string
}{
	{contract.Namespace, "native", `^linux \d`},
	{contract.GVisor, "gvisor", `^runsc \S*\d`},
	{contract.MicroVM, "microvm", `^qemu [\d.]+ \(emulated\), linux \d`},
}

// TestToolDrivers prepares one kernel for all that need it.
func TestToolDrivers(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Run("microvm", "prepare", fixture.KernelPackage(t), "--out", "kernel").OK()
	settings := fmt.Sprintf("drivers: {microvm: {kernel: %q}}\n", w.Path("kernel"))
	for name, test := range map[string]func(*testing.T, *harness.World, string){
		"OneContractRunsOnEachByOneWord": oneContractRunsOnEach, "AJobResumesOnAnother": aJobResumesOnAnother,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t)
			w.Patience = 5 * time.Minute // for emulated machines
			test(t, w, settings)
		})
	}
}

const secret = "s3cret-of-the-operator-7Qx"

// fix is a job whose only blank is the class. It asks a model for the answer, and tries a host that it may not reach.
const fix = `
source: {git: ./shop}
steps:
  - name: fix
    run: |
      set -e
      curl -sS -H "Authorization: Bearer $MODEL_KEY" %[2]s/answer >price
      curl -sf https://elsewhere.test/ || echo denied
      touch /usr/x 2>/dev/null || echo read-only
      id 2>/dev/null || echo unlisted
      case $MODEL_KEY in s3cret*) echo leaked ;; esac
checks:
  - {name: unit, run: 'read price <price; test $price = 42'}
agent_compute_contract:
  execution_plane:
    isolation: %[1]s
    commands: [curl, touch]
    network: {allow: [%[3]q]}
    authority: {model: write}
  evidence_plane:
    required: [image_and_policy_version, git_diff, tests_with_exit_status, denied_network_attempts, unresolved_risks]
`

func oneContractRunsOnEach(t *testing.T, w *harness.World, settings string) {
	servers := upstream.New(t)
	model := servers.HTTPS("model.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer "+secret {
			fmt.Fprintln(w, 42)
		}
	}))
	w.Setenv("OPERATOR_SECRET", secret)
	servers.Configure(w, settings+fmt.Sprintf("credentials: {key: {from_env: OPERATOR_SECRET, host: %q, authority: {model: write}, guest_env: MODEL_KEY}}", model.Host))
	w.Repo("shop", harness.Files{"price": "41\n"})
	image, digest := busybox(t)
	report := doctor(w, 0)
	w.Up()

	for _, on := range each {
		assert.Equal(t, "ok", report["driver "+on.driver].State, report["driver "+on.driver].Detail)
		fixing := w.Submit(fmt.Sprintf(fix, on.class, model.URL, model.Host))
		// These two never end by themselves, and their image has no shell.
		terms := plane(fmt.Sprintf("isolation: %s, image: %q, image_digest: pinned", on.class, image))
		slow := w.Submit(terms + "steps: [{run: [busybox, sleep, '900'], timeout: 1s}]")
		unwanted := w.Submit(terms + "steps: [{name: idle, run: [busybox, sh, -c, 'echo begun; busybox sleep 900']}]")
		w.AwaitOutput(unwanted, "idle", "begun")
		w.Run("cancel", unwanted).OK()

		status := requireEnds(t, w, fixing, events.Succeeded, "")
		assert.Equal(t, on.driver, status.Driver)
		assert.Contains(t, w.Run("status", fixing).OK(), fmt.Sprintf("sandbox   %s, class %s, on %s", on.driver, on.class, status.Runtime))
		e := w.Evidence(fixing)
		assert.Equal(t, "denied\nread-only\nunlisted\n", e.File("logs/fix.stdout"), on.driver)
		assert.Contains(t, e.File(receipt.PatchFile), "-41\n+42\n")
		assert.True(t, slices.ContainsFunc(e.Run.Blocked, func(b events.Blocked) bool { return b.Host == "elsewhere.test" }), "%s: %v", on.driver, e.Run.Blocked)
		assert.Equal(t, on.class == contract.Namespace, slices.Contains(e.Risks(), "shared_kernel"), on.driver)
		assert.Contains(t, e.Risks(), "unpinned_image")
		require.Len(t, e.Run.Attempts, 1)
		assert.Equal(t, on.driver, e.Run.Attempts[0].Driver)
		assert.Equal(t, on.class, e.Run.Attempts[0].Isolation)
		assert.Regexp(t, on.runtime, e.Run.Attempts[0].Runtime)
		if on.class == contract.MicroVM {
			assert.Contains(t, e.Risks(), "driver_caveat", "it is emulated")
		}

		assert.Equal(t, on.driver, requireEnds(t, w, unwanted, events.Cancelled, events.ReasonCancelled).Driver)
		assert.Equal(t, on.driver, requireEnds(t, w, slow, events.TimedOut, events.ReasonStepTimeout).Driver)
		e = w.Evidence(slow)
		assert.Equal(t, []string{image, digest, digest}, []string{e.Run.ImageReference, e.Run.ImageDigest, e.Run.Attempts[0].ImageVersion})
		assert.NotContains(t, e.Risks(), "unpinned_image")
		assert.Empty(t, w.Leaks(), on.driver)
	}
}

// busybox serves an image that holds that one program.
func busybox(t *testing.T) (reference, digest string) {
	path, err := exec.LookPath("busybox")
	require.NoError(t, err)
	program, err := os.ReadFile(path)
	require.NoError(t, err)
	var registry ocitest.Store
	digest = registry.Image([]string{"PATH=/opt/box"}, layerOf(t, "opt/box/busybox", program))
	registry.Tag("1", digest)
	return ocitest.Serve(t, &registry) + "/busybox:1", digest
}

// aJobResumesOnAnother kills each executor but the last in the step after the one that it finished.
func aJobResumesOnAnother(t *testing.T, w *harness.World, settings string) {
	order := []string{"native", "microvm", "gvisor"}
	servers, asked, answer := upstream.New(t), make(chan string, 16), make(chan struct{}, 1)
	gate := servers.Start(upstream.Site{Name: "gate.test", Plain: true, Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		asked <- strings.TrimPrefix(r.URL.Path, "/")
		select {
		case <-answer:
		case <-r.Context().Done():
		}
	})})
	awaitStep := func(name string) {
		select {
		case got := <-asked:
			require.Equal(t, name, got, "a finished step does not run again")
		case <-time.After(w.Patience):
			t.Fatalf("waited in vain for the step %s", name)
		}
	}
	job := plane(fmt.Sprintf("network: {allow: [%q]}", gate.Host)) + "steps:\n"
	for _, name := range order {
		job += fmt.Sprintf("  - {name: %s, run: 'echo %[1]s | tee -a log >>~/log; curl -sS %s/%[1]s; cat ~/log'}\n", name, gate.URL)
	}
	servers.Configure(w, settings)
	for _, service := range harness.Services {
		if service != "executor" {
			w.Serve(service)
		}
	}

	id := w.Submit(job)
	for i, driver := range order {
		only := w.Write(driver+".yaml", servers.Gateway(w)+settings+fmt.Sprintf("pools: {default: {region: local, driver: %s}}", driver))
		executor := w.Serve("executor", "--config", only)
		awaitStep(driver)
		answer <- struct{}{}
		if i+1 < len(order) {
			awaitStep(order[i+1])
			executor.Kill()
		}
	}

	status := requireEnds(t, w, id, events.Succeeded, "")
	assert.Equal(t, []int{1, 2, 2}, []int{status.Steps[0].Tries, status.Steps[1].Tries, status.Steps[2].Tries})
	e := w.Evidence(id)
	assert.Equal(t, "native\nmicrovm\ngvisor\n", e.File("logs/gvisor.stdout"), "the home has each finished step once, and no other")
	assert.Contains(t, e.File(receipt.PatchFile), "@@\n+native\n+microvm\n+gvisor\n")
	var drivers []string
	for _, attempt := range e.Run.Attempts {
		drivers = append(drivers, attempt.Driver)
	}
	assert.Equal(t, order, drivers)
	assert.Regexp(t, `^in epoch 1: `, e.Run.Risks[slices.Index(e.Risks(), "shared_kernel")].Message)
	assert.Equal(t, events.Cleanup{Sandboxes: "confirmed", Grants: "confirmed", Workspace: "deleted"}, e.Receipt.Cleanup)
	assert.Empty(t, w.Leaks())
}

func TestToolTheBackgroundServerGivesWayToANewDriverOrSaysThatItCannot(t *testing.T) {
	t.Parallel()
	runsc, err := exec.LookPath("runsc")
	require.NoError(t, err)
	w := harness.New(t)
	w.Configure(bare)
	strong := quickJob + plane("isolation: gvisor")
	held := w.Submit("steps:\n  - run: " + harness.Hold)
	w.AwaitHold(1)
	assert.NotContains(t, refusal(w, strong), "has changed")

	require.NoError(t, os.Symlink(runsc, filepath.Join(filepath.Dir(w.Write("later/note", "")), "runsc")))
	assert.Contains(t, refusal(w, strong), "has changed since the background server started")
	assert.Equal(t, "warning", doctor(w, 0)["server"].State)
	assert.Equal(t, events.Succeeded, w.RunJob(quickJob).State, "a job that needs no new driver is not held up")

	w.Release()
	w.Run("wait", held).OK()
	status := w.RunJob(strong)
	assert.Equal(t, events.Succeeded, status.State, status.Message)
	assert.Equal(t, "gvisor", status.Driver)
}
