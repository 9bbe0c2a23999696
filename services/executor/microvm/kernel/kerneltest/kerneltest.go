//go:build tools && linux && amd64

// Package kerneltest gives a test a whole machine, under software emulation and with no network.
package kerneltest

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/fixture"
	"github.com/triplane-run/triplane/services/executor/microvm/kernel"
)

// Boot runs Debian's kernel with cgroup v2 alone until it reboots, and returns what was written to its console. Its
// initramfs has /busybox, and for each path in files a copy of the file named there. "/init" must be among them, and
// finds in $modules which of /modules to load. The console is also copied to progress, and flags go to QEMU.
func Boot(t *testing.T, files map[string]string, progress io.Writer, flags ...string) string {
	image, initramfs, modules := assemble(t, files)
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
	qemu.Args = append(qemu.Args, flags...)
	var output strings.Builder
	qemu.Stdout = io.MultiWriter(&output, progress)
	qemu.Stderr = qemu.Stdout
	err := qemu.Run()
	console := strings.ReplaceAll(output.String(), "\r", "")
	require.NoError(t, err, console)
	return console
}

func assemble(t *testing.T, files map[string]string) (image, initramfs string, modules []string) {
	dir := t.TempDir()
	busybox, err := exec.LookPath("busybox")
	require.NoError(t, err)
	files["/busybox"] = busybox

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
	require.NoError(t, k.WriteInitramfs(initramfsFile, files))
	return imageFile.Name(), initramfsFile.Name(), k.Modules
}
