//go:build tools && linux && amd64

package microvm

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/local"
	"github.com/triplane-run/triplane/services/executor/local/jail"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/sandbox/sandboxtest"
)

// altered is the runtime with some other settings.
type altered struct {
	*hypervisor
	alter func(*settings)
}

func (a altered) Launch(spec sandbox.Spec, config *jail.Config) (local.Launch, error) {
	launch, err := a.hypervisor.Launch(spec, config)
	var s settings
	if err == nil {
		err = json.Unmarshal(config.Runtime, &s)
	}
	if err == nil {
		a.alter(&s)
		config.Outer = outerRoot(s)
		config.Runtime, err = json.Marshal(s)
	}
	return launch, err
}

// initless is the runtime with no program in its initramfs.
type initless struct{ *hypervisor }

func (i initless) Launch(spec sandbox.Spec, config *jail.Config) (local.Launch, error) {
	launch, err := i.hypervisor.Launch(spec, config)
	if err == nil {
		defer launch.Files[initramfsFile].Close()
		launch.Files[initramfsFile], err = seal(func(w io.Writer) error { return i.kernel.WriteInitramfs(w, nil) })
	}
	return launch, err
}

func open(t *testing.T, alter func(*settings)) sandbox.Driver {
	return openAs(t, func(h *hypervisor) local.Runtime { return altered{h, alter} })
}

func openAs(t *testing.T, wrap func(*hypervisor) local.Runtime) sandbox.Driver {
	prepare(t)
	m, err := local.Open(local.Options{Dir: t.TempDir()})
	require.NoError(t, err)
	h, err := newHypervisor(m, options())
	require.NoError(t, err)
	return m.Driver(wrap(h))
}

func sh(t *testing.T, box sandbox.Box, script string) string {
	t.Helper()
	var output bytes.Buffer
	result, err := box.Run(t.Context(), sandbox.Command{Argv: []string{"bash", "-ec", script}, Dir: "/", Stdout: &output, Stderr: &output})
	require.NoError(t, err)
	require.Zero(t, result.ExitCode, output.String())
	return strings.TrimSpace(output.String())
}

// process is a folder of the host's /proc.
type process string

// children are those of all its threads.
func (p process) children() (all []process) {
	lists, _ := filepath.Glob(string(p) + "/task/*/children")
	for _, list := range lists {
		pids, _ := os.ReadFile(list) // the thread may have ended
		for pid := range strings.FieldsSeq(string(pids)) {
			all = append(all, process("/proc/"+pid))
		}
	}
	return all
}

func (p process) read(name string) string {
	content, _ := os.ReadFile(string(p) + "/" + name) // a test fails on nothing as well
	return string(content)
}

func (p process) status(field string) string {
	_, rest, _ := strings.Cut(p.read("status"), "\n"+field+":")
	return strings.Fields(rest)[0]
}

func (p process) number(field string) int {
	n, _ := strconv.Atoi(p.status(field))
	return n
}

// TestToolMachine looks at one VM from both sides.
func TestToolMachine(t *testing.T) {
	driver := open(t, func(*settings) {})
	spec := sandboxtest.NewSpec(driver)
	spec.Resources.CPU, spec.Gateway = 2, sandboxtest.NewGateway(t)
	box, err := driver.Create(t.Context(), spec)
	require.NoError(t, err)
	defer func() { require.NoError(t, box.Destroy(context.Background())) }()

	monitors := process("/proc/self").children()
	require.Len(t, monitors, 1)
	var (
		qemu     process
		programs []process
	)
	for _, p := range monitors[0].children() {
		programs = append(append(programs, p), p.children()...) // the old virtiofsd serves from a child
		if strings.Contains(p.read("comm"), "qemu") {
			qemu = p
		}
	}

	t.Run("the guest has its own kernel, processors, time and entropy", func(t *testing.T) {
		assert.True(t, strings.HasSuffix(driver.Profile().Runtime, "linux "+sh(t, box, "uname -r")))
		assert.Equal(t, strconv.Itoa(min(2, runtime.NumCPU())), sh(t, box, "nproc"))
		assert.Equal(t, "256", sh(t, box, "cat /proc/sys/kernel/random/entropy_avail"))
		before := time.Now()
		seconds, err := strconv.ParseInt(sh(t, box, "date +%s"), 10, 64)
		require.NoError(t, err)
		assert.WithinRange(t, time.Unix(seconds, 0), before.Add(-5*time.Second), time.Now().Add(5*time.Second))
	})
	t.Run("it reaches the gateway with no network device", func(t *testing.T) {
		assert.Equal(t, "192.0.2.1:80", sh(t, box, "head -n 1 </dev/tcp/any.test/80"))
		assert.NotRegexp(t, "-net|-nic|virtio-net", qemu.read("cmdline"))
	})
	t.Run("QEMU and virtiofsd are confined", func(t *testing.T) {
		require.GreaterOrEqual(t, len(programs), 2)
		for _, p := range programs {
			assert.NotEqual(t, "0", p.status("Uid"))
			assert.Equal(t, "0000000000000000", p.status("CapPrm"))
			assert.Equal(t, "1", p.status("NoNewPrivs"))
			assert.Equal(t, "2", p.status("Seccomp"))
			assert.NotRegexp(t, `(?m)^ *(eth|en|wl)`, p.read("net/dev"))
			assert.Regexp(t, `(?m)^\d+ \d+ \S+ \S+ /(guest)? ro,`, p.read("mountinfo"))
			assert.NotRegexp(t, `(?m)^\d+ \d+ \S+ \S+ /(guest|usr)\S* rw,`, p.read("mountinfo"))
			if os.Geteuid() == 0 {
				assert.Contains(t, p.read("cgroup"), spec.Name)
			}
		}
		assert.Equal(t, process("/proc/self").number("Seccomp_filters")+2, qemu.number("Seccomp_filters"), "the jail's filter, and its own")
		require.DirExists(t, string(qemu)+"/root/guest")
		for _, p := range []string{"/bin/sh", "/usr/bin/sh", "/etc/passwd", "/home", "/sys", kvmDevice} {
			_, err := os.Lstat(string(qemu) + "/root" + p)
			assert.ErrorIs(t, err, os.ErrNotExist, p)
		}
	})
	t.Run("memory that the guest frees goes back to the host", func(t *testing.T) {
		const most = 100 << 10 // KiB
		idle := qemu.number("RssShmem")
		assert.Less(t, idle, 3*most)
		sh(t, box, "head -c 200M /dev/zero >/dev/shm/big")
		full := qemu.number("RssShmem")
		require.Greater(t, full, idle+most)
		sh(t, box, "rm /dev/shm/big")
		assert.Eventually(t, func() bool { return qemu.number("RssShmem") < full-most }, 2*time.Minute, 50*time.Millisecond)
	})
	t.Run("its death is the platform's fault", func(t *testing.T) {
		require.NoError(t, unix.Kill(qemu.number("Pid"), unix.SIGKILL))
		_, err := box.Run(t.Context(), sandbox.Command{Argv: []string{"true"}, Dir: "/"})
		require.ErrorIs(t, err, guest.ErrLost)
		assert.ErrorContains(t, err, "the VM's QEMU was killed")
	})
}

func TestToolOrdinaryUser(t *testing.T) {
	prepare(t)
	const cases = "^TestTool(Machine|Conformance)$/^(the|it|QEMU|limits|images)/^(memory_kills|processes$|a_writable_root)"
	sandboxtest.Unprivileged(t, cases, fmt.Sprint(kernelVariable, "=", options().Kernel))
}

func TestToolAPanicIsQuoted(t *testing.T) {
	driver := openAs(t, func(h *hypervisor) local.Runtime { return initless{h} })
	box, err := driver.Create(t.Context(), sandboxtest.NewSpec(driver))
	if err == nil {
		require.NoError(t, box.Destroy(t.Context()))
	}
	assert.Regexp(t, `the VM stopped; its last words were ".*Kernel panic`, err)
}
