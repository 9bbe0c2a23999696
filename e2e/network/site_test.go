//go:build linux

// Package network tests the gateway through the built binary, with real clients in real sandboxes.
package network

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/e2e/network/upstream"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

func TestMain(m *testing.M) { harness.Main(m) }

// site is a world, and the servers that its jobs may reach.
type site struct {
	*harness.World
	servers *upstream.Network
	t       testing.TB
}

func newSite(t testing.TB, options ...harness.Option) site {
	return siteIn(t, harness.New(t, options...))
}

func siteIn(t testing.TB, w *harness.World) site {
	install(t, w, "client")
	return site{World: w, servers: upstream.New(t), t: t}
}

// configure follows the start of the servers.
func (s site) configure(rest string) { s.servers.Configure(s.World, rest) }

// built maps the folder of each guest program to a function that returns the program.
var built sync.Map

// install puts a static build of one of this package's programs in the world's bin folder.
func install(t testing.TB, w *harness.World, name string) {
	t.Helper()
	once, _ := built.LoadOrStore(name, sync.OnceValues(func() ([]byte, error) {
		program := filepath.Join(t.TempDir(), name)
		build := exec.Command("go", "build", "-tags=tools", "-buildvcs=false", "-ldflags=-s", "-o", program, "./"+name)
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if said, err := build.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%w: %s", err, said)
		}
		return os.ReadFile(program)
	}))
	program, err := once.(func() ([]byte, error))()
	require.NoError(t, err)
	require.NoError(t, os.Chmod(w.Write("bin/"+name, string(program)), 0o755))
}

// job is a job file with the given execution plane. All that the world has in bin is among its files,
// and on its PATH.
func (s site) job(plane, rest string) string {
	var files []string
	entries, err := os.ReadDir(s.Path("bin"))
	require.NoError(s.t, err)
	for _, entry := range entries {
		files = append(files, fmt.Sprintf("%s: {path: bin/%[1]s}", entry.Name()))
	}
	return fmt.Sprintf("files: {%s}\nagent_compute_contract:\n  execution_plane: {%s}\n%s\n", strings.Join(files, ", "), plane, rest)
}

// sh is a step's run field, for a script that stops at its first failure.
func sh(script string) string {
	return fmt.Sprintf("run: %q", "set -e; PATH=$TRIPLANE_FILES:$PATH\n"+script)
}

// allow is an execution plane that allows the entries.
func allow(entries ...string) string {
	for i, entry := range entries {
		if !strings.HasPrefix(entry, "{") {
			entries[i] = fmt.Sprintf("%q", entry)
		}
	}
	return "network: {allow: [" + strings.Join(entries, ", ") + "]}"
}

// rule is an entry for a server, with more fields.
func rule(server *upstream.Server, fields string) string {
	name, _, _ := strings.Cut(server.Host, ":")
	return fmt.Sprintf("{host: %s, ports: [%d], %s}", name, server.Port, fields)
}

// guests lists the processes in the world's sandboxes that run a program.
func (s site) guests(program string) []harness.Running {
	return slices.DeleteFunc(s.Running(), func(r harness.Running) bool { return filepath.Base(r.Args[0]) != program })
}

// signalGuest waits for one of guests, and signals it.
func (s site) signalGuest(program string, signal syscall.Signal) {
	s.t.Helper()
	s.Eventually(program+" runs", func() bool { return len(s.guests(program)) == 1 })
	require.NoError(s.t, syscall.Kill(s.guests(program)[0].PID, signal))
}

// onlyJob is for a job that a command ran without --json.
func (s site) onlyJob() outcome {
	s.t.Helper()
	id := strings.Fields(strings.Split(s.Run("list").OK(), "\n")[1])[0]
	return outcome{Evidence: s.Evidence(id), status: harness.JSON[events.Status](s.Run("status", id, "--json")), t: s.t}
}

// outcome is a job that has ended.
type outcome struct {
	*harness.Evidence
	status events.Status
	t      testing.TB
}

// finish runs a job, which may fail.
func (s site) finish(job string) outcome {
	s.t.Helper()
	status := s.RunJob(job)
	return outcome{Evidence: s.Evidence(status.ID), status: status, t: s.t}
}

// succeed runs a job that must.
func (s site) succeed(job string) outcome {
	s.t.Helper()
	o := s.finish(job)
	if o.status.State != events.Succeeded {
		s.t.Fatalf("the job ended as %s: %s\n%s%s", o.status.State, o.status.Message, o.text("logs"), o.File(receipt.NetworkFile))
	}
	return o
}

// script runs one step that must succeed.
func (s site) script(plane, script string) outcome {
	s.t.Helper()
	return s.succeed(s.job(plane, "steps: [{name: main, "+sh(script)+"}]"))
}

// prints requires what the step named main printed.
func (o outcome) prints(lines ...string) outcome {
	o.t.Helper()
	assert.Equal(o.t, strings.Join(lines, "\n")+"\n", o.File("logs/main.stdout"))
	return o
}

// decisions leaves out early dials, since whether there is one depends on how soon the guest speaks.
func (o outcome) decisions() []events.Decision {
	all := harness.Lines[events.Decision](o.Evidence, receipt.NetworkFile)
	return slices.DeleteFunc(all, func(d events.Decision) bool { return d.Protocol == "connect" })
}

// verdicts returns each different decision once, sorted, as "deny https a.test not_allowed".
func (o outcome) verdicts() []string {
	var lines []string
	for _, d := range o.decisions() {
		lines = append(lines, fmt.Sprint(d.Verdict, " ", d.Protocol, " ", d.Host, " ", d.Reason))
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

// text returns all the files in one folder of the evidence.
func (o outcome) text(dir string) string { return readAll(o.t, filepath.Join(o.Dir, dir)) }

func readAll(t testing.TB, dir string) string {
	var all strings.Builder
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error { // a running server's files come and go
		if entry != nil && entry.Type().IsRegular() {
			content, _ := os.ReadFile(path)
			fmt.Fprintf(&all, "%s:\n%s\n", path, content)
		}
		return nil
	})
	require.NotZero(t, all.Len(), "%s holds no file", dir)
	return all.String()
}

// lacks does not print the text, which may be very long.
func lacks(t testing.TB, what, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if at := strings.Index(text, secret); at >= 0 {
			t.Errorf("%s holds %q: %q", what, secret, text[max(0, at-200):at+len(secret)])
		}
	}
}
