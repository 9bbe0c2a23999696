//go:build linux

// Package sandboxtest is the conformance suite that every sandbox driver passes.
//
// The guest's image must have sh, bash, coreutils and git. For what a shell cannot do, the suite copies
// the test binary into the box, so a driver's TestMain must call [Init].
package sandboxtest

import (
	"bytes"
	"context"
	"crypto/rand"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Subject is a driver under test.
type Subject struct {
	// Open returns a driver that keeps its state in dir.
	Open func(dir string) (sandbox.Driver, error)
	// Remains lists, without the driver's help, what exists outside the guest for the named box.
	Remains func(dir, name string) []string
	// Remote is set for a driver whose boxes are on other machines.
	Remote *Remote
}

// Remote is how the suite looks at a box that it cannot see in this machine's /proc, or through a gateway.
type Remote struct {
	// Programs lists, without the driver's help, the argv of each process in the named box's machine, if there is one.
	Programs func(name string) [][]string
	// Pace is the time between two such looks.
	Pace time.Duration
	// HangUp closes the driver's idle connections.
	HangUp func()
	// Crowded is set if the machines share a kernel, and so its count of deaths for lack of memory.
	Crowded bool
}

// Init must be called from TestMain, after the driver's own. In a process that the suite started, it
// plays its part and never returns.
func Init(subject Subject) {
	switch os.Args[0] {
	case probePath:
		syscall.Exit(probe(os.Args[1], os.Args[2:])) // os.Exit lingers under the race detector
	case executorName:
		playExecutor(subject, os.Args[1], os.Args[2], os.Args[3])
	}
}

// Run runs the suite.
func Run(t *testing.T, subject Subject) {
	t.Run("alone", func(t *testing.T) { runCases(t, subject, soleCases, false) })
	for _, group := range []struct {
		name  string
		cases []testCase
	}{
		{"commands", commandCases}, {"files", fileCases}, {"changes", changeCases}, {"isolation", isolationCases},
		{"programs", programCases}, {"images", imageCases}, {"network", networkCases}, {"rules", ruleCases},
		{"limits", limitCases}, {"lifetime", lifetimeCases}, {"crashes", crashCases},
		{"open", openCases}, {"mounts", mountCases},
	} {
		t.Run(group.name, func(t *testing.T) { runCases(t, subject, group.cases, true) })
	}
}

type testCase struct {
	name string
	run  func(*fixture)
}

func runCases(t *testing.T, subject Subject, cases []testCase, together bool) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			if together {
				t.Parallel()
			}
			f := &fixture{T: t, subject: subject, dir: t.TempDir()}
			var err error
			f.driver, err = subject.Open(f.dir)
			require.NoError(t, err)
			var cancel context.CancelFunc
			f.ctx, cancel = context.WithTimeout(t.Context(), deadline)
			defer cancel()
			c.run(f)
		})
	}
}

// deadline bounds every wait. It is far above what anything takes, even under emulation.
const deadline = 5 * time.Minute

// fixture is one case's driver.
type fixture struct {
	*testing.T
	ctx     context.Context
	subject Subject
	dir     string
	driver  sandbox.Driver
}

// NewSpec returns an ordinary box under a new name, with every limit that the driver can enforce.
func NewSpec(driver sandbox.Driver, layers ...layer.Layer) sandbox.Spec {
	spec := sandbox.Spec{
		Name: "test-" + rand.Text()[:10], Layers: layers,
		Filesystem: contract.Filesystem{Read: []string{sandbox.Workspace}, Write: []string{sandbox.Workspace, "/tmp"}},
		HeldUntil:  func() time.Time { return time.Now().Add(deadline) },
	}
	gaps := driver.Profile().Gaps
	if gaps["cpu"] == "" {
		spec.Resources.CPU = 1
	}
	if gaps["memory"] == "" {
		spec.Resources.Memory = contract.GiB
	}
	if gaps["disk"] == "" {
		spec.Resources.Disk = 512 * contract.MiB
	}
	if gaps["processes"] == "" {
		spec.Resources.Processes = 256
	}
	if each := driver.Profile().Machines.MemoryPerCPU; each > 0 {
		spec.Resources.Memory = each
	}
	return spec
}

func (f *fixture) spec(layers ...layer.Layer) sandbox.Spec { return NewSpec(f.driver, layers...) }

// needs skips a case that rests on a limit which the profile declares it cannot enforce.
func (f *fixture) needs(resource string) {
	if reason := f.driver.Profile().Gaps[resource]; reason != "" {
		f.Skipf("the profile declares a gap for %s: %s", resource, reason)
	}
}

// uses skips a case that rests on a feature which the profile declares missing.
func (f *fixture) uses(feature events.Feature) {
	if p := f.driver.Profile(); !p.Has(feature) {
		require.NotEmpty(f, p.Missing[feature], "the profile gives no reason for the lack of %s", feature)
		f.Skipf("the profile declares a gap for %s: %s", feature, p.Missing[feature])
	}
}

// has reports whether the driver has a refinement.
func (f *fixture) has(refinement events.Feature) bool {
	return f.driver.Profile().Missing[refinement] == ""
}

// restsOn skips a case that rests on a refinement which the profile declares missing.
func (f *fixture) restsOn(refinement events.Feature) {
	if !f.has(refinement) {
		f.Skipf("the profile declares a gap for %s: %s", refinement, f.driver.Profile().Missing[refinement])
	}
}

// wholeMachines reports whether the profile declares that cpu and memory come only in the sizes of machines.
func (f *fixture) wholeMachines() bool { return f.driver.Profile().Machines.MemoryPerCPU > 0 }

// needsPart is needs, for a case that asks for less than a machine.
func (f *fixture) needsPart(resource string) {
	if f.needs(resource); f.wholeMachines() {
		f.Skip("the profile declares that it gives only whole machines")
	}
}

// onLinux reports whether the guest's kernel is Linux itself, and so has the agent as its process 1.
func (f *fixture) onLinux() bool { return f.driver.Profile().Isolation != contract.GVisor }

func (f *fixture) eventually(what string, condition func() bool) {
	f.Helper()
	pace := 5 * time.Millisecond
	if f.subject.Remote != nil {
		pace = f.subject.Remote.Pace
	}
	require.Eventually(f, condition, deadline, pace, what)
}

// testBox is a box that fails its test on any fault of the platform.
type testBox struct {
	sandbox.Box
	*fixture
	name string
	// gateway is set in a watched box.
	gateway *Gateway
}

// sharedCase needs no box of its own, which spares a machine the seconds that it takes to boot. It rests on
// nothing that another case did, so it can be run alone.
type sharedCase struct {
	name string
	run  func(testBox)
}

// share runs cases one after another. For each, the gateway counts from zero.
func (b testBox) share(groups ...[]sharedCase) {
	for _, c := range slices.Concat(groups...) {
		b.T.Run(c.name, func(t *testing.T) {
			own, turn := *b.fixture, b
			own.T, turn.fixture = t, &own
			var cancel context.CancelFunc
			own.ctx, cancel = context.WithTimeout(t.Context(), deadline)
			defer cancel()
			if b.gateway != nil {
				b.gateway.connections.Store(0)
				b.gateway.lookups.Store(0)
			}
			c.run(turn)
		})
	}
}

// layeredCase is a sharedCase that brings layers, whose paths no other case in its box uses.
type layeredCase struct {
	name   string
	layers []layer.Layer
	run    func(testBox)
}

// shareLayered runs cases in one box, which has the layers of them all.
func (f *fixture) shareLayered(spec sandbox.Spec, cases []layeredCase) {
	var turns []sharedCase
	for _, c := range cases {
		spec.Layers, turns = append(spec.Layers, c.layers...), append(turns, sharedCase{c.name, c.run})
	}
	f.create(spec).share(turns)
}

func (f *fixture) box(layers ...layer.Layer) testBox { return f.create(f.spec(layers...)) }

// create returns a box which, when the case ends, must be destroyed without a trace.
func (f *fixture) create(spec sandbox.Spec) testBox {
	f.Helper()
	box, err := f.driver.Create(f.ctx, spec)
	require.NoError(f, err)
	f.Cleanup(func() {
		require.NoError(f, box.Destroy(context.Background()))
		require.Empty(f, f.subject.Remains(f.dir, spec.Name))
	})
	return testBox{Box: box, fixture: f, name: spec.Name}
}

// refused returns the error of a Create that must fail and leave nothing.
func (f *fixture) refused(spec sandbox.Spec) error {
	f.Helper()
	_, err := f.driver.Create(f.ctx, spec)
	require.Error(f, err)
	require.Empty(f, f.subject.Remains(f.dir, spec.Name))
	return err
}

type outcome struct {
	sandbox.Result
	stdout, stderr string
}

func (b testBox) run(cmd sandbox.Command) outcome {
	b.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	result, err := b.Run(b.ctx, cmd)
	require.NoError(b, err)
	require.False(b, result.Killed, "the command hung: %s", stderr.String())
	return outcome{Result: result, stdout: stdout.String(), stderr: stderr.String()}
}

// shell runs a script that stops at its first failure, in the workspace if there is one.
func shell(script string) sandbox.Command {
	return sandbox.Command{Argv: []string{"sh", "-ec", "cd /workspace 2>/dev/null || true\n" + script}, Shell: true, Dir: "/"}
}

func (b testBox) try(script string) outcome {
	b.Helper()
	return b.run(shell(script))
}

// sh returns the output of a script that must succeed.
func (b testBox) sh(script string) string {
	b.Helper()
	out := b.try(script)
	require.Zero(b, out.ExitCode, "%s\n%s%s", script, out.stdout, out.stderr)
	return out.stdout
}

// writable returns those of some folders that take a new file.
func (b testBox) writable(dirs ...string) []string {
	b.Helper()
	return strings.Fields(b.sh("command -v touch >/dev/null; for p in " + strings.Join(dirs, " ") + "; do if touch $p/new-file; then echo $p; fi; done"))
}

// writerFunc lets a case act on a command's output as it comes.
type writerFunc func([]byte) error

func (w writerFunc) Write(p []byte) (int, error) { return len(p), w(p) }
