//go:build linux

package sandboxtest

import (
	"crypto/rand"
	"net"
	"os"
	"path/filepath"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

var isolationCases = []testCase{
	{"a command is an ordinary user with no privilege", func(f *fixture) {
		b := f.box()
		assert.Equal(f, "1000\n1000\nsandbox\n", b.sh("id -u; id -g; stat -c %U ."))
		status := b.sh("cat /proc/self/status")
		for _, zero := range []string{"CapInh", "CapPrm", "CapEff", "CapBnd"} {
			assert.Contains(f, status, zero+":\t0000000000000000\n")
		}
		// Not every kernel has these lines.
		assert.NotRegexp(f, `(CapAmb|SigIgn|SigBlk):\t0*[1-9a-f]|NoNewPrivs:\t0`, status)
		if f.has(sandbox.ClosedKernel) {
			assert.Contains(f, status, "Seccomp:\t2\n")
		}
	}},
	{"dangerous system calls are refused", func(f *fixture) {
		f.restsOn(sandbox.ClosedKernel)
		assert.Empty(f, f.probeBox().sh(probePath+" calls"))
	}},
	{"the agent is out of reach", func(f *fixture) {
		b := f.probeBox()
		assert.Empty(f, b.sh(probePath+" agent"))
		scripts := []string{": </proc/1/fd/0", "ls /proc/1/root/", ": </proc/1/mem", "echo 1000 >/proc/1/oom_score_adj"}
		if f.onLinux() {
			assert.Empty(f, b.sh(probePath+" renice"))
			scripts = append(scripts, "cat /proc/1/environ", "ls /proc/1/fd/")
		}
		for _, script := range scripts {
			assert.NotZero(f, b.try(script).ExitCode, script)
		}
		assert.Equal(f, "alive\n", b.sh("echo alive"))
	}},
	{"no descriptor is inherited", func(f *fixture) {
		careless, err := unix.Open(f.dir, unix.O_RDONLY, 0) // not closed on exec
		require.NoError(f, err)
		defer unix.Close(careless)
		assert.Equal(f, "0\n1\n2\n", f.box().sh("ls /proc/$$/fd; true"))
	}},
	{"the host's files are not visible", func(f *fixture) {
		secret := filepath.Join(f.TempDir(), "secret")
		require.NoError(f, os.WriteFile(secret, nil, 0o600))
		b := f.box()
		absent := []string{secret, f.dir, "/root", "/sys/fs/cgroup"}
		if f.has(sandbox.ClosedKernel) {
			absent = append(absent, "/home", "/run", "/etc/shadow", "/etc/ssl/private", "/etc/ssh", "/etc/gitconfig")
			assert.Equal(f, "sandbox\n", b.sh("uname -n"))
		}
		for _, p := range absent {
			assert.NotZero(f, b.try("test -e "+p).ExitCode, p)
		}
		assert.Equal(f, "fd\nfull\nnull\nptmx\npts\nrandom\nshm\nstderr\nstdin\nstdout\ntty\nurandom\nzero\n", b.sh("ls /dev"))
	}},
	{"the kernel's controls are closed", func(f *fixture) {
		f.restsOn(sandbox.ClosedKernel)
		b := f.box()
		assert.Empty(f, b.sh("for p in kcore keys timer_list kallsyms; do head -c 1 /proc/$p 2>/dev/null || true; done"))
		assert.NotZero(f, b.try("test -w /proc/sys/kernel/shmmax").ExitCode)
		if f.onLinux() {
			assert.Equal(f, "0\n", b.sh("cat /proc/cmdline /proc/sys/user/max_user_namespaces"))
		}
	}},
	{"another box is not visible", func(f *fixture) {
		other := f.watched(f.spec())
		other.sh("touch a /tmp/a /dev/shm/a")
		other.background()
		b := f.box()
		assert.Equal(f, "home\n", b.sh("ls -A; ls -A /tmp; ls -A /dev/shm"))
		processes := b.sh("cat /proc/[0-9]*/cmdline")
		assert.Contains(f, processes, "cmdline")
		assert.NotContains(f, processes, "lingering")
	}},
	{"loopback works, and is the only interface", func(f *fixture) {
		f.restsOn(sandbox.OwnGateway)
		assert.Equal(f, "lo\n", f.probeBox().sh(probePath+" loopback"))
	}},
	{"the host's listeners are not reachable", func(f *fixture) {
		b := f.probeBox()
		for network, address := range map[string]string{"tcp": "127.0.0.1:0", "unix": "@" + rand.Text()} {
			listener, err := net.Listen(network, address)
			require.NoError(f, err)
			out := b.try(probePath + " dial " + network + " " + listener.Addr().String())
			listener.Close()
			assert.Contains(f, out.stdout, "connection refused", network)
		}
	}},
}
