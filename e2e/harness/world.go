// Package harness runs the built triplane binary as a user would, for black-box tests and benchmarks.
//
// Each test gets a World of its own, and may run in parallel with others:
//
//	func TestMain(m *testing.M) { harness.Main(m) }
//
//	func TestGreeting(t *testing.T) {
//		w := harness.New(t)
//		status := w.RunJob(`steps: [{name: greet, run: echo hello}]`)
//		assert.Equal(t, "hello\n", w.Evidence(status.ID).File("logs/greet.stdout"))
//	}
//
// The same tests run against a deployment: see UsherVariable.
//
// A method that cannot do its work fails the test, so call them from the test's own goroutine.
package harness

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Nobody is the user of an Unprivileged world when the tests run as root.
const Nobody = 65534

// Leeway is for a limit in a job or a config that a test waits out, and that must not pass before something else has
// happened. It allows for a process that a busy machine stalls for seconds.
const Leeway = 10 * time.Second

// World is one user's machine: a home, a folder to work in, a data directory and the processes that use them.
type World struct {
	// Dir is where commands start, and what relative paths are relative to. Home and Data lie beside it.
	Dir, Home, Data string
	// Binary is this world's own link to the program, by which its processes are told from all others.
	Binary string
	// UID is the user that commands run as.
	UID int
	// Tenant owns the world's jobs.
	Tenant string
	// PolicyVersion is what evidence calls the config that the world began with.
	PolicyVersion string
	// Caller holds the world's token in a deployment. A server of its own knows the user by their account.
	Caller string
	// Patience bounds each wait. It is there to end a hung test, not to judge speed.
	Patience time.Duration

	t         testing.TB
	root      string
	env       []string
	transport *http.Transport
	// deployment is nil if the world runs its own servers.
	deployment *deployment

	mu       sync.Mutex
	launched []*Process
}

// Option changes how a World is made.
type Option func(*World)

// Unprivileged runs every command without root, also when the tests have it.
func Unprivileged(w *World) {
	if w.UID == 0 {
		w.UID = Nobody
	}
}

// New makes a world with no config and no server. When the test ends, so does every process of the world.
// A data race in one of them fails the test, and a failed test shows what they printed.
func New(t testing.TB, options ...Option) *World {
	t.Helper()
	program := binary(t)
	root, err := os.MkdirTemp(scratch, "")
	require.NoError(t, err)
	require.NoError(t, os.Chmod(root, 0o755))
	in := func(name string) string { return filepath.Join(root, name) }
	w := &World{
		Dir: in("work"), Home: in("home"), Data: in("data"), Binary: in("bin/triplane"),
		UID: os.Getuid(), Tenant: "default", PolicyVersion: "default", Patience: 90 * time.Second, t: t, root: root,
	}
	if usher := os.Getenv(UsherVariable); usher != "" {
		At(usher)(w)
	}
	for _, option := range options {
		option(w)
	}
	t.Cleanup(w.end)
	w.transport = w.socketTransport()
	for _, dir := range []string{w.Dir, w.Home, w.Data, in("bin"), in("tmp"), in("races")} {
		w.mkdir(dir)
	}
	require.NoError(t, os.Link(program, w.Binary))
	w.env = []string{
		"PATH=" + in("bin") + ":" + os.Getenv("PATH"), "HOME=" + w.Home, "TMPDIR=" + in("tmp"), "LC_ALL=C",
		"TRIPLANE_DATA_DIR=" + w.Data, "GIT_CONFIG_NOSYSTEM=1",
		"GORACE=atexit_sleep_ms=0 log_path=" + in("races/report"),
	}
	w.Write(in("home/.gitconfig"), "[user]\nname = Test\nemail = test@example.test\n[init]\ndefaultBranch = main\n[maintenance]\nauto = false\n")
	if w.deployment != nil {
		w.takeSeat()
	}
	return w
}

// EachUser runs a test in a world of whoever runs the tests and, if that is root, in an Unprivileged one too.
// To a deployment it is all one who runs the client, so there the test runs once.
func EachUser(t *testing.T, test func(*testing.T, *World)) {
	t.Helper()
	if os.Getenv(UsherVariable) != "" {
		test(t, New(t))
		return
	}
	if os.Getuid() == 0 {
		t.Run("root", func(t *testing.T) { t.Parallel(); test(t, New(t)) })
	}
	t.Run("unprivileged", func(t *testing.T) { t.Parallel(); test(t, New(t, Unprivileged)) })
}

// Setenv sets a variable for the commands that start from now on.
func (w *World) Setenv(name, value string) { w.env = append(w.env, name+"="+value) }

// Configure writes the operator's config, as triplane.yaml in Dir, for the commands that start from now on.
func (w *World) Configure(yaml string) {
	w.t.Helper()
	w.needsOwnServer("a config")
	w.Setenv("TRIPLANE_CONFIG", w.Write("triplane.yaml", yaml))
}

// Command prepares a triplane command, which the caller may change before Launch.
func (w *World) Command(args ...string) *exec.Cmd { return w.Program(w.Binary, args...) }

// Program is Command for any other program. It finds triplane on its PATH.
func (w *World) Program(name string, args ...string) *exec.Cmd {
	command := exec.Command(name, args...)
	command.Dir, command.Env = w.Dir, append([]string(nil), w.env...)
	command.SysProcAttr = &syscall.SysProcAttr{}
	if w.UID != os.Getuid() {
		command.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(w.UID), Gid: uint32(w.UID)}
	}
	return command
}

func (w *World) end() {
	if w.deployment != nil && w.deployment.api != nil {
		w.cancelAll()
	}
	w.killAll()
	w.removeCgroups()
	reports, _ := filepath.Glob(filepath.Join(w.root, "races", "*"))
	for _, report := range reports {
		w.t.Errorf("triplane reported a data race:\n%s", w.Read(report))
	}
	if w.t.Failed() {
		w.showLogs()
	}
	assert.NoError(w.t, os.RemoveAll(w.root))
}

func (w *World) showLogs() {
	for _, p := range w.processes() {
		if p.server {
			w.t.Logf("%s:\n%s", p, tail(p.Stderr()))
		}
	}
	if log, err := os.ReadFile(filepath.Join(w.Data, "run", "server.log")); err == nil {
		w.t.Logf("the last background server:\n%s", tail(string(log)))
	}
}

func tail(text string) string {
	const most = 8 << 10
	if len(text) > most {
		return "…" + text[len(text)-most:]
	}
	return text
}
