//go:build tools

// Package compose brings up deploy/compose under a Docker daemon of its own, and tests what runs.
//
// The daemon lives in new network, mount and process namespaces, so it can neither change the machine's
// network nor outlive the test. Nothing there reaches a registry: the base images are stand-ins, made from
// this machine's programs.
package compose

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

var logDir = flag.String("logs", "", "keep the containers' logs in this `folder`")

func TestMain(m *testing.M) { harness.Main(m) }

// scratchVariable tells the test that it is the second run, and names the folder for all that it makes.
const scratchVariable = "TRIPLANE_E2E_COMPOSE_SCRATCH"

// apart runs a top-level test again as the first process of new namespaces, and there calls test. The
// scratch folder's name is also that of the cgroup which holds the containers.
func apart(t *testing.T, test func(scratch string)) {
	if scratch := os.Getenv(scratchVariable); scratch != "" && os.Getpid() == 1 {
		require.NoError(t, syscall.Mount("proc", "/proc", "proc", 0, ""))
		require.NoError(t, syscall.Mount("tmpfs", "/run", "tmpfs", 0, ""))
		run(t, "ip", "link", "set", "lo", "up")
		test(scratch)
		return
	}
	require.Zero(t, os.Getuid(), "Docker's daemon needs root")
	// There is no network in there, so Go must have every module by then.
	run(t, "go", "-C", harness.Project(t), "list", "-deps", "-test", "./cmd/triplane", "./e2e/...")
	run(t, "env", "GOWORK=off", "go", "-C", harness.Project(t), "list", "-deps", "./cmd/triplane") // the image's versions
	scratch := filepath.Join(os.TempDir(), "compose-"+events.NewID()[:8])
	require.NoError(t, os.Mkdir(scratch, 0o755))
	defer func() {
		removeCgroups(t, filepath.Base(scratch))
		assert.NoError(t, os.RemoveAll(scratch))
	}()

	again := exec.Command("/proc/self/exe", slices.Concat(os.Args[1:], []string{"-test.count=1", "-test.testlogfile="})...)
	again.Env = append(os.Environ(), scratchVariable+"="+scratch, "TMPDIR="+scratch)
	again.Stdout, again.Stderr = t.Output(), t.Output()
	// With CLONE_NEWNS among these flags, Go also makes every mount private.
	again.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS,
	}
	require.NoError(t, again.Run())
}

// cgroups lists those of a name, and all beneath them.
func cgroups(name string) (dirs []string) {
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, _ error) error { // others' cgroups come and go
		if entry != nil && entry.IsDir() && strings.Contains(path+"/", "/"+name+"/") {
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs
}

// weigh gives the containers' cgroup the share of the processors that they would have had apart. On a busy
// machine all of them together would otherwise count as one process.
func weigh(t *testing.T, name string) {
	const containers = 16
	run(t, "docker", "run", "--rm", "--network=none", os.Getenv("BASE_IMAGE"), "true") // the first one makes the cgroup
	for _, dir := range cgroups(name) {
		for file, usual := range map[string]int{"cpu.shares": 1024, "cpu.weight": 100} {
			if _, err := os.Stat(filepath.Join(dir, file)); err == nil && filepath.Base(dir) == name {
				write(t, filepath.Join(dir, file), strconv.Itoa(containers*usual))
			}
		}
	}
}

// removeCgroups follows the end of the namespace, and so of their processes.
func removeCgroups(t *testing.T, name string) {
	for _, dir := range slices.Backward(cgroups(name)) {
		assert.Eventually(t, func() bool { return os.Remove(dir) == nil }, 10*time.Second, time.Millisecond, "remove %s", dir)
	}
}

// run runs a program that must succeed, and returns its output less the last newline.
func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	said, err := output(exec.Command(program, args...))
	require.NoError(t, err)
	return said
}

func output(command *exec.Cmd) (string, error) {
	var stderr strings.Builder
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%.200s: %w\n%s%s", command, err, stdout, &stderr)
	}
	return strings.TrimSuffix(string(stdout), "\n"), err
}

func write(t *testing.T, path, content string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

// eventually waits for something that gives no signal.
func eventually(t *testing.T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(3 * time.Minute)
	for err := check(); err != nil; err = check() {
		require.False(t, time.Now().After(deadline), "waited in vain until %s: %v", what, err)
		time.Sleep(100 * time.Millisecond)
	}
}
