//go:build linux

package sandboxtest

import (
	"crypto/rand"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

var isolationCases = []testCase{
	{"one box", func(f *fixture) {
		careless, err := unix.Open(f.dir, unix.O_RDONLY, 0) // not closed on exec, for the box to inherit if it can
		require.NoError(f, err)
		defer unix.Close(careless)
		f.probeBox().share(wallCases)
	}},
}

var wallCases = []sharedCase{
	{"a command is an ordinary user with no privilege", func(b testBox) {
		assert.Equal(b, "1000\n1000\nsandbox\n", b.sh("id -u; id -g; stat -c %U ."))
		status := b.sh("cat /proc/self/status")
		for _, zero := range []string{"CapInh", "CapPrm", "CapEff", "CapBnd"} {
			assert.Contains(b, status, zero+":\t0000000000000000\n")
		}
		// Not every kernel has these lines.
		assert.NotRegexp(b, `(CapAmb|SigIgn|SigBlk):\t0*[1-9a-f]|NoNewPrivs:\t0`, status)
		if b.has(sandbox.ClosedKernel) {
			assert.Contains(b, status, "Seccomp:\t2\n")
		}
	}},
	{"dangerous system calls are refused", func(b testBox) {
		b.restsOn(sandbox.ClosedKernel)
		assert.Empty(b, b.sh(probePath+" calls"))
	}},
	{"no descriptor is inherited", func(b testBox) {
		assert.Equal(b, "0\n1\n2\n", b.sh("ls /proc/$$/fd; true"))
	}},
	{"the host's files are not visible", func(b testBox) {
		secret := filepath.Join(b.TempDir(), "secret")
		require.NoError(b, os.WriteFile(secret, nil, 0o600))
		absent := []string{secret, b.dir, "/root", "/sys/fs/cgroup"}
		if b.has(sandbox.ClosedKernel) {
			absent = append(absent, "/home", "/run", "/etc/shadow", "/etc/ssl/private", "/etc/ssh", "/etc/gitconfig")
			assert.Equal(b, "sandbox\n", b.sh("uname -n"))
		}
		assert.Empty(b, b.sh("for p in "+strings.Join(absent, " ")+"; do if test -e $p; then echo $p; fi; done"))
		assert.Equal(b, "fd\nfull\nnull\nptmx\npts\nrandom\nshm\nstderr\nstdin\nstdout\ntty\nurandom\nzero\n", b.sh("ls -A /dev"))
	}},
	{"another box is not visible", func(b testBox) {
		other := b.watched(b.spec())
		other.sh("touch a /tmp/a /dev/shm/a")
		other.background()
		assert.Equal(b, "home\n", b.sh("ls -A; ls -A /tmp; ls -A /dev/shm"))
		processes := b.sh("cat /proc/[0-9]*/cmdline")
		assert.Contains(b, processes, "cmdline")
		assert.NotContains(b, processes, "lingering")
	}},
	{"every mount but the writable places is read-only", func(b testBox) {
		b.restsOn(sandbox.ClosedKernel)
		b.assertMountsClosed()
	}},
	{"the kernel's controls are closed", func(b testBox) {
		b.restsOn(sandbox.ClosedKernel)
		assert.Empty(b, b.sh("for p in kcore keys timer_list kallsyms; do head -c 1 /proc/$p 2>/dev/null || true; done"))
		assert.NotZero(b, b.try("test -w /proc/sys/kernel/shmmax").ExitCode)
		if b.onLinux() {
			assert.Equal(b, "0\n", b.sh("cat /proc/cmdline /proc/sys/user/max_user_namespaces"))
		}
	}},
	{"loopback works, and is the only interface", func(b testBox) {
		b.restsOn(sandbox.OwnGateway)
		assert.Equal(b, "lo\n", b.sh(probePath+" loopback"))
	}},
	{"the host's listeners are not reachable", func(b testBox) {
		for network, address := range map[string]string{"tcp": "127.0.0.1:0", "unix": "@" + rand.Text()} {
			listener, err := net.Listen(network, address)
			require.NoError(b, err)
			out := b.try(probePath + " dial " + network + " " + listener.Addr().String())
			listener.Close()
			assert.Contains(b, out.stdout, "connection refused", network)
		}
	}},
	{"the agent is out of reach", func(b testBox) {
		assert.Empty(b, b.sh(probePath+" agent"))
		scripts := []string{": </proc/1/fd/0", "ls /proc/1/root/", ": </proc/1/mem", "echo 1000 >/proc/1/oom_score_adj"}
		if b.onLinux() {
			assert.Empty(b, b.sh(probePath+" renice"))
			scripts = append(scripts, "cat /proc/1/environ", "ls /proc/1/fd/")
		}
		for _, script := range scripts {
			assert.NotZero(b, b.try(script).ExitCode, script)
		}
		assert.Equal(b, "alive\n", b.sh("echo alive"))
	}},
}

// assertMountsClosed is for a box whose only writable paths are the usual ones.
func (b testBox) assertMountsClosed() {
	b.Helper()
	if !b.has(sandbox.ClosedKernel) {
		return
	}
	writable := []string{sandbox.Workspace, "/tmp", sandbox.Outbox, "/dev/shm", "/dev/pts", "/proc"}
	var points []string
	for line := range strings.Lines(b.sh("cat /proc/self/mountinfo")) {
		fields := strings.Fields(line)
		point, options := fields[4], strings.Split(fields[5], ",")
		points = append(points, point)
		if b.onLinux() {
			assert.Contains(b, options, "nosuid", line)
		} else if strings.HasPrefix(point, "/dev/") {
			continue // gVisor's devices are its own, and it lists no nosuid
		}
		if !slices.Contains(writable, point) {
			assert.Contains(b, options, "ro", line)
		}
	}
	assert.Contains(b, points, "/")
}
