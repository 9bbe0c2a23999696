//go:build tools && linux && amd64

package cgroup_test

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/fixture"
	"github.com/triplane-run/triplane/services/executor/microvm/kernel"
)

// TestCgroupV2InAVM runs the native driver's tests on a kernel that has no cgroup v1, whatever this machine
// has. testdata/plan says from where in the tree of cgroups.
func TestCgroupV2InAVM(t *testing.T) {
	console := boot(t)
	said := func(t *testing.T, name string) string {
		part := regexp.MustCompile(`(?ms)^@@ ` + name + `\n(.*?)^@@ exit (\d+)$`).FindStringSubmatch(console)
		require.NotNil(t, part, "the machine did not get through this:\n%s", briefly(console))
		require.Equal(t, "0", part[2], briefly(part[1]))
		return part[1]
	}
	require.Regexp(t, `^cgroup2 /sys/fs/cgroup cgroup2 .*nsdelegate.*\n$`, said(t, "mounts"))

	const cpu, memory, processes = "TestConformance/limits/cpu ", "TestConformance/limits/memory", "TestConformance/limits/processes "
	for _, place := range []string{"root", "delegated", "desktop", "container"} {
		t.Run(place, func(t *testing.T) {
			output := said(t, place)
			for _, limit := range []string{cpu, memory, processes} {
				assert.Contains(t, output, "--- PASS: "+limit)
			}
			assert.Empty(t, regexp.MustCompile(`--- SKIP: TestConformance/limits.*`).FindAllString(output, -1))
			t.Logf("%d passed\n%s", strings.Count(output, "--- PASS"), briefly(output))
		})
	}
	t.Run("undelegated", func(t *testing.T) {
		output := said(t, "undelegated")
		assert.Contains(t, output, "--- SKIP: "+memory)
		assert.Contains(t, output, "Delegate=yes", "the gap comes with its remedy")
	})
	assert.Empty(t, said(t, "leftovers"))
}

// briefly leaves out the tests that passed.
func briefly(output string) string {
	return regexp.MustCompile(`(?m)^ *(=== |--- PASS).*\n`).ReplaceAllString(output, "")
}

// boot runs testdata/init in an emulated machine with no network, and returns what it wrote to its console.
func boot(t *testing.T) string {
	dir := t.TempDir()
	image, initramfs, modules := assemble(t, dir)
	ctx, cancel := context.WithTimeout(t.Context(), 55*time.Minute)
	defer cancel()
	// It has one processor: on a busy host, two spend most of their time waiting for each other.
	qemu := exec.CommandContext(ctx, "qemu-system-x86_64",
		"-M", "microvm,acpi=on,rtc=on,pit=on,pic=on", "-accel", "tcg", "-cpu", "qemu64", "-m", "2560",
		"-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-serial", "stdio",
		"-kernel", image, "-initrd", initramfs,
		"-append", `console=ttyS0 loglevel=1 panic=-1 reboot=t cgroup_no_v1=all mitigations=off cryptomgr.notests no_timer_check `+
			`tsc=reliable tsc_early_khz=2000000 modules="`+strings.Join(modules, " ")+`"`)
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := qemu.CombinedOutput()
	console := string(bytes.ReplaceAll(output, []byte("\r"), nil))
	require.NoError(t, err, briefly(console))
	return console
}

func assemble(t *testing.T, dir string) (image, initramfs string, modules []string) {
	tests := filepath.Join(dir, "native.test")
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-o", tests, "../../native")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	busybox, err := exec.LookPath("busybox")
	require.NoError(t, err)

	prepared := filepath.Join(dir, "prepared")
	_, err = kernel.Prepare(t.Context(), prepared, kernel.Source{Paths: []string{fixture.KernelPackage(t)}})
	require.NoError(t, err)
	k, err := kernel.Open(prepared)
	require.NoError(t, err)
	defer k.Close()

	create := func(name string) *os.File {
		file, err := os.Create(filepath.Join(dir, name))
		require.NoError(t, err)
		t.Cleanup(func() { file.Close() })
		return file
	}
	imageFile, initramfsFile := create("kernel"), create("initramfs")
	require.NoError(t, k.WriteImage(imageFile))
	require.NoError(t, k.WriteInitramfs(initramfsFile, map[string]string{
		"/init": "testdata/init", "/plan": "testdata/plan", "/busybox": busybox, "/root.tar": fixture.DebianRoot(t), "/native.test": tests,
	}))
	return imageFile.Name(), initramfsFile.Name(), k.Modules
}
