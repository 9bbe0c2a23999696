//go:build linux && amd64

package microvm

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/microvm/kernel"
)

func TestWhatIsMissingIsNamedWithItsRemedy(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := New(nil, Options{Kernel: t.TempDir()})
	require.ErrorIs(t, err, kernel.ErrNotPrepared)
	require.ErrorContains(t, err, "triplane microvm prepare")
	for options, remedy := range map[Options]string{
		{}:                "apt install qemu-system-x86",
		{QEMU: "/absent"}: "correct drivers.microvm.qemu",
		{QEMU: "/bin/sh", Virtiofsd: "/etc/passwd"}: "correct drivers.microvm.virtiofsd",
	} {
		assert.ErrorContains(t, new(hypervisor).findPrograms(nil, options), remedy)
	}
}

func TestQEMUsVersion(t *testing.T) {
	version, err := qemuVersion("QEMU emulator version 10.0.2 (Debian 1:10.0.2+ds-2)")
	require.NoError(t, err)
	assert.Equal(t, "10.0.2", version)
	_, err = qemuVersion("QEMU emulator version 4.2.1")
	require.ErrorContains(t, err, "install version 6 or later")
	_, err = qemuVersion("")
	assert.ErrorContains(t, err, "is not QEMU")
}

func TestCommandsNeedTheGuestsLandlock(t *testing.T) {
	for release, offered := range map[string]bool{"5.15.0-91-kvm": false, "5.19.0": true, "6.1.0-59-cloud-amd64": true} {
		h := &hypervisor{kernel: &kernel.Kernel{Manifest: kernel.Manifest{Release: release}}}
		p := h.Profile(placement.Profile{Capabilities: events.Capabilities{Missing: map[events.Feature]string{}}})
		assert.Equal(t, offered, p.Has(events.FeatureCommands), release)
		assert.Equal(t, offered, p.Missing[events.FeatureCommands] == "", release)
	}
}

// Other devices stand in for KVM's, here and in every test.
func TestAnUnusableKVMIsNamedWithItsRemedy(t *testing.T) {
	require.NoError(t, checkKVM(os.DevNull, true))
	for _, absent := range []string{filepath.Join(t.TempDir(), "kvm"), "/etc/passwd"} {
		require.ErrorContains(t, checkKVM(absent, false), "turn on virtualization")
	}
	// Anyone may make a whiteout, which is a device that leads nowhere.
	private := filepath.Join(t.TempDir(), "kvm")
	require.NoError(t, unix.Mknod(private, unix.S_IFCHR, 0))
	require.ErrorContains(t, checkKVM(private, true), "setfacl -m u:1900000000:rw "+private)
	if os.Geteuid() != 0 {
		assert.ErrorContains(t, checkKVM(private, false), "add it to the device's group")
	}
}

func TestOnlyTheConfigChoosesKVM(t *testing.T) {
	value := func(arguments []string, flag string) string { return arguments[slices.Index(arguments, flag)+1] }
	emulated := &hypervisor{kernel: &kernel.Kernel{Manifest: kernel.Manifest{Release: "6.1.0"}}, version: "7.2.1"}
	emulated.settings = settings{QEMU: "/usr/bin/qemu", Size: size{CPUs: 2, Memory: 1 << 30}}
	hardware := *emulated
	hardware.settings.KVM = kvmDevice

	arguments := emulated.settings.qemuArguments(nil)
	assert.NotContains(t, strings.Join(arguments, " "), "kvm")
	assert.NotContains(t, outerRoot(emulated.settings).Files, kvmDevice)
	profile := emulated.Profile(placement.Profile{Gaps: map[string]string{"memory": "the host has no cgroup"}})
	assert.Equal(t, "qemu 7.2.1 (emulated), linux 6.1.0", profile.Runtime)
	assert.Len(t, profile.Caveats, 1)
	assert.Empty(t, profile.Gaps)

	arguments = hardware.settings.qemuArguments(nil)
	assert.Equal(t, "kvm", value(arguments, "-accel"), "with no fallback")
	assert.Equal(t, "host,vmx=off,svm=off", value(arguments, "-cpu"))
	assert.NotRegexp(t, "mitigations|norandmaps|tsc", value(arguments, "-append"))
	assert.Contains(t, value(arguments, "-sandbox"), "spawn=deny")
	profile = hardware.Profile(placement.Profile{})
	assert.Equal(t, "qemu 7.2.1 (kvm), linux 6.1.0", profile.Runtime)
	assert.Empty(t, profile.Caveats)
}

func TestSizeFollowsTheContractUpToTheHost(t *testing.T) {
	host := size{CPUs: 8, Memory: 32 << 30}
	for resources, want := range map[contract.Resources]size{
		{CPU: 0.01, Memory: 1, Disk: 1}:                      {1, 384 * mebibyte},
		{CPU: 2.5, Memory: contract.GiB, Disk: contract.GiB}: {3, 2560 * mebibyte},
		{CPU: 1e30, Memory: 1 << 62, Disk: 1 << 62}:          {8, (34<<10 + 384) * mebibyte},
	} {
		assert.Equal(t, want, sizeFor(resources, host))
	}
}

func TestLastWords(t *testing.T) {
	stopped := errors.New("stopped")
	for said, want := range map[string]string{
		"[  0.3] PCI: Fatal: No config space\r\n[  1.0] reboot: Restarting system\r\n": `stopped`,
		"1\n2\n3\n4\n5\n\x1b[2J6\n": `stopped; its last words were "2\n3\n4\n5\n\x1b[2J6"`,
		"[ 1.0] BUG: here\n[ 1.0] RIP: there\nRAX: 0\n[ 1.1] Kernel panic - fatal\n":   `stopped; its last words were "BUG: here\nRIP: there"`,
		"[ 1.0] Kernel panic - no init\n" + strings.Repeat("[ 1.0]  frame+0x1\n", 100): `stopped; its last words were "Kernel panic - no init"`,
		strings.Repeat("x", 1<<20): `stopped; its last words were "` + strings.Repeat("x", 400) + `"`,
	} {
		var c console
		_, _ = c.Write([]byte(said))
		require.EqualError(t, c.explain(stopped), want)
		assert.LessOrEqual(t, len(c.tail), 16<<10)
	}
}

// A guest chooses what its console says, and that ends up on an operator's terminal.
func FuzzLastWords(f *testing.F) {
	f.Add([]byte("[ 1.0] BUG: \x1b[2J\xff\n] \n[ 1.1] Kernel panic - fatal\r\nRAX: 0"))
	stopped := errors.New("stopped")
	f.Fuzz(func(t *testing.T, said []byte) {
		var c console
		_, _ = c.Write(said)
		err := c.explain(stopped)
		require.ErrorIs(t, err, stopped)
		require.Less(t, len(err.Error()), 2000)
		require.True(t, utf8.ValidString(err.Error()))
		require.False(t, strings.ContainsFunc(err.Error(), unicode.IsControl), "%q", err)
	})
}

func TestTheMonitorsLease(t *testing.T) {
	watch := func(heldUntil func() time.Time, grace time.Duration) (ended chan error, stop func()) {
		pipe, stop, err := shareLease(heldUntil)
		require.NoError(t, err)
		t.Cleanup(func() { pipe.Close() })
		ended = make(chan error, 1)
		go func() { ended <- watchLease(pipe, grace) }()
		return ended, stop
	}
	held := func() time.Time { return time.Now().Add(time.Hour) }
	ended, stop := watch(held, time.Hour)
	stop()
	require.EqualError(t, <-ended, "the executor is gone")

	var asked atomic.Int32
	ended, stop = watch(func() time.Time {
		if asked.Add(1) == 1 {
			return held()
		}
		return time.Time{}
	}, 200*time.Millisecond)
	defer stop()
	require.ErrorContains(t, <-ended, "outlived")

	thaw := make(chan struct{})
	ended, stop = watch(func() time.Time {
		<-thaw
		return held()
	}, time.Millisecond)
	defer stop()
	defer close(thaw)
	assert.ErrorContains(t, <-ended, "outlived", "a frozen executor renews nothing")
}

func TestBootFilesCannotBeChanged(t *testing.T) {
	file, err := openSealed(t.Name(), func(w io.Writer) error {
		_, err := w.Write([]byte("kernel"))
		return err
	})
	require.NoError(t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte("evil"), 0)
	require.ErrorIs(t, err, unix.EPERM)
	require.ErrorIs(t, file.Truncate(0), unix.EPERM)
}
