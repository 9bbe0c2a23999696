//go:build linux && (amd64 || arm64)

package native_test

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/services/executor/local/cgroup"
	"github.com/triplane-run/triplane/services/executor/native"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/sandbox/sandboxtest"
)

var subject = sandboxtest.Subject{
	Open: func(dir string) (sandbox.Driver, error) { return native.New(native.Options{Dir: dir}) },
	Running: func(marker string) bool {
		return slices.ContainsFunc(glob("/proc/[0-9]*/cmdline"), func(file string) bool {
			arguments, _ := os.ReadFile(file)
			return bytes.Contains(arguments, []byte("\x00"+marker+"\x00"))
		})
	},
	Remains: func(dir, name string) (remains []string) {
		_ = filepath.WalkDir(dir, func(p string, _ fs.DirEntry, _ error) error {
			if strings.Contains(p, name) {
				remains = append(remains, p)
			}
			return nil
		})
		for _, folder := range cgroup.Find().Plan(name + "*").Folders {
			remains = append(remains, glob(folder)...)
		}
		return remains
	},
}

func glob(pattern string) []string {
	matches, _ := filepath.Glob(pattern)
	return matches
}

func TestMain(m *testing.M) {
	native.Init()
	sandboxtest.Init(subject)
	os.Exit(m.Run())
}

func TestConformance(t *testing.T) {
	sandboxtest.Run(t, subject)
	if os.Geteuid() == 0 {
		t.Run("unprivileged", func(t *testing.T) {
			const nobody = 65534
			rerun(t, "^Test(Conformance|Image.*|Guest.*)$", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}})
		})
	}
}

// rerun runs some of these tests in a copy of this binary that anyone can execute.
func rerun(t *testing.T, pattern string, attr *syscall.SysProcAttr, env ...string) {
	dir, err := os.MkdirTemp("/tmp", "triplane-test-")
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	self, err := os.ReadFile("/proc/self/exe")
	require.NoError(t, err)
	binary := filepath.Join(dir, "native.test")
	// A child forked while the copy is open for writing would keep it from being run.
	syscall.ForkLock.RLock()
	err = os.WriteFile(binary, self, 0o755)
	syscall.ForkLock.RUnlock()
	require.NoError(t, err)
	require.NoError(t, os.Chmod(binary, 0o755))
	require.NoError(t, os.Chmod(dir, 0o755))

	cmd := exec.CommandContext(t.Context(), binary, "-test.v", "-test.run", pattern)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", append([]string{"PATH=" + os.Getenv("PATH")}, env...), attr
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", regexp.MustCompile(`(?m)^ *(=== |--- PASS).*\n`).ReplaceAll(output, nil))
	require.Contains(t, string(output), "--- PASS")
}

// BenchmarkBox is the sandbox's share of the smallest job.
func BenchmarkBox(b *testing.B) {
	driver, err := subject.Open(b.TempDir())
	require.NoError(b, err)
	b.Run("alone", func(b *testing.B) { benchmarkBox(b, driver, nil) })
	b.Run("gateway", func(b *testing.B) { benchmarkBox(b, driver, sandboxtest.NewGateway(b)) })
}

func benchmarkBox(b *testing.B, driver sandbox.Driver, gateway sandbox.Gateway) {
	for b.Loop() {
		spec := sandboxtest.NewSpec(driver)
		spec.Gateway = gateway
		box, err := driver.Create(b.Context(), spec)
		require.NoError(b, err)
		result, err := box.Run(b.Context(), sandbox.Command{Argv: []string{"true"}, Dir: sandbox.Workspace})
		require.NoError(b, err)
		require.Zero(b, result.ExitCode)
		require.NoError(b, box.Changes(b.Context(), &bytes.Buffer{}))
		require.NoError(b, box.Destroy(b.Context()))
	}
}

func BenchmarkNew(b *testing.B) {
	dir := b.TempDir()
	for b.Loop() {
		_, err := subject.Open(dir)
		require.NoError(b, err)
	}
}
