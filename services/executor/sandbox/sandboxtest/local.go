//go:build linux && (amd64 || arm64)

package sandboxtest

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/services/executor/images"
	"github.com/triplane-run/triplane/services/executor/local"
	"github.com/triplane-run/triplane/services/executor/local/cgroup"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Local is the subject for a driver on this machine, whose host image has the given tool folders.
func Local(on func(*local.Machine) (sandbox.Driver, error), folders ...string) Subject {
	return Subject{
		Open: func(dir string) (sandbox.Driver, error) {
			machine, err := local.Open(local.Options{Dir: dir, Folders: folders, Images: images.Options{Dir: dir + "/images"}})
			if err != nil {
				return nil, err
			}
			return on(machine)
		},
		Remains: func(dir, name string) (remains []string) {
			_ = filepath.WalkDir(dir, func(p string, _ fs.DirEntry, _ error) error {
				if strings.Contains(p, name) {
					remains = append(remains, p)
				}
				return nil
			})
			for _, folder := range cgroup.Find().Plan(name + "*").Folders {
				matches, _ := filepath.Glob(folder)
				remains = append(remains, matches...)
			}
			return remains
		},
	}
}

// Unprivileged runs the tests that match a pattern again as an ordinary user, if this is root.
func Unprivileged(t *testing.T, pattern string, env ...string) {
	if os.Geteuid() != 0 {
		return
	}
	t.Run("unprivileged", func(t *testing.T) {
		const nobody = 65534
		Rerun(t, pattern, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}, env...)
	})
}

// Rerun runs some of these tests in a copy of this binary that anyone can execute.
func Rerun(t *testing.T, pattern string, attr *syscall.SysProcAttr, env ...string) {
	dir, err := os.MkdirTemp("/tmp", "triplane-test-")
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	self, err := os.ReadFile("/proc/self/exe")
	require.NoError(t, err)
	binary := filepath.Join(dir, "driver.test")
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

// Benchmark measures the sandbox's share of the smallest job.
func Benchmark(b *testing.B, subject Subject) {
	driver, err := subject.Open(b.TempDir())
	require.NoError(b, err)
	b.Run("alone", func(b *testing.B) { benchmarkBox(b, driver, nil) })
	b.Run("gateway", func(b *testing.B) { benchmarkBox(b, driver, NewGateway(b)) })
	b.Run("start", func(b *testing.B) { benchmarkStart(b, driver) })
}

// benchmarkStart measures one command in a box that is open already.
func benchmarkStart(b *testing.B, driver sandbox.Driver) {
	spec := NewSpec(driver)
	spec.Open = true
	box, err := driver.Create(b.Context(), spec)
	require.NoError(b, err)
	defer func() { require.NoError(b, box.Destroy(b.Context())) }()
	run := func() {
		p, err := box.Start(b.Context(), sandbox.Command{Argv: []string{"sh", "-c", "true"}, Dir: sandbox.Workspace})
		require.NoError(b, err)
		result, err := p.Wait()
		require.NoError(b, err)
		require.Zero(b, result.ExitCode)
	}
	run() // a driver may boot a kernel for the first
	for b.Loop() {
		run()
	}
}

func benchmarkBox(b *testing.B, driver sandbox.Driver, gateway sandbox.Gateway) {
	for b.Loop() {
		spec := NewSpec(driver)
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
