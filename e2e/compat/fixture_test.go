package compat

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/kept"
	"github.com/triplane-run/triplane/pkg/events"
)

// A fixture is testdata/release-N.tar.gz, as that release wrote it. Its keys and tokens guard nothing else.
//
//	data/                 a data directory
//	jobs.json             what `list --json` said of it
//	bundle/, key.pub      one job's evidence, and the key that verifies it
//	backup/, token        a backup of the same, and the secret of an API token; from release 2
func fixtureOf(release int) string { return fmt.Sprintf("testdata/release-%d.tar.gz", release) }

// firstThatKeeps is the release that brought persistent sandboxes, drives, tokens, the archive and backups.
const firstThatKeeps = 2

// releases counts the fixtures.
func releases() (n int) {
	for ; ; n++ {
		if _, err := os.Stat(fixtureOf(n + 1)); err != nil {
			return n
		}
	}
}

// noting is a job that adds its name to a file of its source, takes further steps, and prints the file.
func noting(name string, steps ...string) string {
	steps = slices.Concat([]string{"{name: edit, run: echo " + name + " | tee -a notes.txt}"}, steps, []string{"{name: show, run: cat notes.txt}"})
	return fmt.Sprintf("name: %s\nidempotency_key: %s\nsource: {dir: source}\nsteps: [%s]\n", name, name, strings.Join(steps, ", "))
}

// writeSource makes the folder that noting names. It packs to the same bytes each time.
func writeSource(w *harness.World) {
	w.Sh(".", "mkdir source; echo first >source/notes.txt; chmod 644 source/notes.txt; touch -d @1767225600 source/notes.txt")
}

// onBench is a job in a persistent sandbox, with a drive.
func onBench(name, run string) string {
	return fmt.Sprintf(`
name: %s
agent_compute_contract: {execution_plane: {persistent: true, drives: [{name: shelf, path: /tmp/shelf, mode: write}]}}
sandbox: {key: bench}
steps: [{name: show, run: %q}]`, name, run)
}

var add = flag.Bool("add", false, "write the next release's fixture, as `make fixture` does")

// TestAddFixture writes one, by the binary under test. No job in it has a deadline.
func TestAddFixture(t *testing.T) {
	if !*add {
		t.Skip("only `make fixture` writes one")
	}
	machine, _ := os.Hostname()
	require.Equal(t, "example", machine, "a fixture names no real machine: run `make fixture`")
	release := releases() + 1
	w := harness.New(t)
	writeSource(w)
	w.Sh(".", "mkdir fixture")
	if release >= firstThatKeeps {
		addKept(t, w)
	}
	addJobs(t, w)

	// With no executor, a job stays queued.
	servers := []*harness.Process{w.Serve("nats"), w.Serve("scheduler"), w.Serve("intake")}
	w.Submit(noting("queued"))
	b, _ := connect(t, w)
	require.NoError(t, b.Purge(t.Context(), bus.Leases, ">")) // they describe the machine, and would lapse within a minute
	w.Write("fixture/jobs.json", w.Run("list", "--json").OK())
	if release >= firstThatKeeps {
		w.Run("backup", "fixture/backup").OK()
	}
	for _, server := range slices.Backward(servers) {
		server.Stop().Exits(0)
	}

	w.Sh(".", `rm -r "$TRIPLANE_DATA_DIR/run"; mv "$TRIPLANE_DATA_DIR" fixture/data`)
	require.Empty(t, w.Sh(".", fmt.Sprintf("grep -rlF %q fixture || true", filepath.Dir(w.Dir))), "these hold a path of this machine")
	file, err := filepath.Abs(fixtureOf(release))
	require.NoError(t, err)
	w.Sh("fixture", fmt.Sprintf("tar --owner 0 --group 0 --numeric-owner --sort name -c . | gzip -9n >%q", file))
}

// addJobs leaves a job in each final state, and one in each wait.
func addJobs(t *testing.T, w *harness.World) {
	up := w.Up()
	waits := func(name, step string) string {
		id := w.Submit(noting(name, step))
		w.Await(id, func(s events.Status) bool { return s.State == events.Waiting })
		return id
	}
	const approval, signal = "{name: pause, approval: look}", "{name: pause, wait_for: go}"
	waits("approval", approval)
	waits("signal", signal)
	succeeded := w.Submit(noting("succeeded") + "checks: [{name: check, run: grep succeeded notes.txt}]\nartifacts: [notes.txt]\n")
	cancelled, rejected := waits("cancelled", signal), waits("rejected", approval)
	w.Run("cancel", cancelled).OK()
	w.Run("reject", rejected).OK()
	for state, id := range map[events.State]string{
		events.Succeeded: succeeded, events.Cancelled: cancelled, events.Rejected: rejected,
		events.Failed:   w.Submit(noting("failed", "{name: fail, run: exit 1}")),
		events.TimedOut: w.Submit(noting("timed_out", "{name: slow, run: sleep 900, timeout: 1s}")),
	} {
		require.Equal(t, state, w.Await(id, harness.Final).State)
	}
	w.Run("evidence", "export", succeeded, "fixture/bundle").OK()
	w.Write("fixture/key.pub", w.Run("key").OK())
	up.Stop().Exits(0)
}

// addKept leaves a sandbox with a snapshot, a drive, a token and an archived job.
func addKept(t *testing.T, w *harness.World) {
	up := w.Up(listening, "--config", w.Write("archiving.yaml", "history: {archive_after: 1s}"))
	w.Run("drive", "create", "shelf", "--size", "64KiB").OK()
	w.Write("fixture/token", strings.TrimSpace(w.Run("token", "create", "reader", "--role", "read").OK()))
	id := succeeds(t, w, w.Submit(onBench("archived", "echo in the sandbox >kept; echo on the drive >/tmp/shelf/kept"))).ID

	// No release lets a snapshot last over ten years, so this date alone is not its own.
	b, _ := connect(t, w)
	never := time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)
	_, err := kept.Sandboxes(b, events.DefaultTenant).Update(t.Context(), "bench", func(s *kept.Sandbox, _ bool) error {
		s.HeadExpiry, s.Snapshots[0].ExpiresAt = never, never
		return nil
	})
	require.NoError(t, err)
	w.Eventually("the job is archived", func() bool {
		status, err := b.Last(t.Context(), bus.Statuses, refOf(id).StatusSubject())
		return status == nil && err == nil
	})
	up.Stop().Exits(0)
}
