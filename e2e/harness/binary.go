package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// binaryVariable names a binary to test in place of a fresh build, such as a release.
const binaryVariable = "TRIPLANE_E2E_BINARY"

// scratch holds the binaries and the worlds. Any user can enter it, which is not so of t.TempDir.
var scratch string

// Main is the whole of a package's TestMain.
func Main(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "triplane-e2e-"); err == nil {
		err = os.Chmod(scratch, 0o755)
	}
	if err == nil {
		scratch, err = filepath.EvalSymlinks(scratch)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

var (
	projectDir = sync.OnceValues(func() (string, error) {
		dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/triplane-run/triplane").Output()
		return strings.TrimSpace(string(dir)), err
	})
	plainBinary = sync.OnceValues(func() (string, error) { return build("plain", "CGO_ENABLED=0") })
	raceBinary  = sync.OnceValues(func() (string, error) { return build("race", "CGO_ENABLED=1", "-race") })
)

// Project returns the top folder of Triplane's own source.
func Project(t testing.TB) string {
	t.Helper()
	dir, err := projectDir()
	require.NoError(t, err, "find the project")
	return dir
}

// binary has the race detector if the tests have it. Benchmarks measure what users run.
func binary(t testing.TB) string {
	t.Helper()
	require.NotEmpty(t, scratch, "call harness.Main from TestMain")
	get := plainBinary
	if _, benchmark := t.(*testing.B); !benchmark && racing() {
		get = raceBinary
	}
	path, err := get()
	require.NoError(t, err)
	return path
}

func racing() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func build(name, cgo string, flags ...string) (string, error) {
	if os.Getenv(isolatedVariable) != "" {
		return os.Getenv(binaryVariable), nil // the copy of the test that started this one
	}
	path := filepath.Join(scratch, name)
	command := exec.Command("cp", os.Getenv(binaryVariable), path)
	if os.Getenv(binaryVariable) == "" {
		dir, err := projectDir()
		if err != nil {
			return "", err
		}
		command = exec.Command("go", slices.Concat([]string{"build", "-buildvcs=false", "-ldflags=-w", "-o", path}, flags, []string{"./cmd/triplane"})...)
		command.Dir, command.Env = dir, append(os.Environ(), cgo, "GOWORK=off")
	}
	if said, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s", command, err, said)
	}
	return path, os.Chmod(path, 0o755)
}
