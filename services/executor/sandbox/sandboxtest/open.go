//go:build linux

package sandboxtest

import (
	"context"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

var openCases = []testCase{
	{"an ordinary box", func(f *fixture) {
		spec := f.probeSpec(file("/workspace/base/kept", "kept"), file("/workspace/base/mapped", "1"), file(sandbox.Inbox+"/given", "given"))
		spec.Open = true
		f.watched(spec).share(processCases, terminalCases, transferCases, liveChangeCases, []sharedCase{{"started commands go through the gateway", func(b testBox) {
			b.restsOn(sandbox.OwnGateway)
			b.do(b.detach())
			assert.True(b, b.lingers())
			b.do("bash -c 'for i in 1 2 3 4 5; do : >/dev/tcp/192.0.2.1/80; done'")
			require.NoError(b, b.KillAll(b.ctx))
			assert.EqualValues(b, 6, b.gateway.connections.Load())
			b.awaitDeath()
		}}, {"Destroy ends what was started", func(b testBox) {
			s := b.start(shell("echo up; sleep 600"))
			s.await("up")
			require.NoError(b, b.Destroy(b.ctx))
			_, err := s.Wait()
			require.Error(b, err)
		}}})
	}},
	{"a tight box", func(f *fixture) {
		var lost atomic.Bool
		spec := f.spec()
		spec.Open, spec.Resources.Disk = true, 4*contract.MiB
		spec.Resources.Processes = min(spec.Resources.Processes, 16)
		if !f.wholeMachines() {
			spec.Resources.Memory = min(spec.Resources.Memory, 128*contract.MiB)
		}
		if f.driver.Profile().Has(events.FeatureCommands) {
			spec.Commands = []string{"sleep", "head", "dd", "rm", "cp", "./bin/later"}
		}
		spec.HeldUntil = func() time.Time {
			if lost.Load() {
				return time.Time{}
			}
			return time.Now().Add(time.Hour)
		}
		f.create(spec).share(boundCases, []sharedCase{{"the end of the lease kills everything, and nothing starts after it", func(b testBox) {
			b.do("echo >beat; while :; do echo >>beat; sleep 0.05; done >/dev/null &")
			s := b.start(shell("echo up; sleep 600"))
			s.await("up")
			lost.Store(true)
			_, err := s.Wait()
			require.Error(b, err)
			b.assertStill("/workspace/beat")
			late := &transcript{}
			cmd := shell("echo ran")
			cmd.Stdout = late
			p, err := b.Start(b.ctx, cmd)
			if err == nil {
				_, err = p.Wait()
			}
			require.Error(b, err)
			assert.Empty(b, late.String())
		}}})
	}},
}

// boundCases need a box with small limits and a list of commands.
var boundCases = []sharedCase{
	{"only listed programs start", func(b testBox) {
		b.uses(events.FeatureCommands)
		assert.Equal(b, 126, b.start(sandbox.Command{Argv: []string{"ls"}}).end().ExitCode)
		server := b.start(withInput(shell("read go; ls")))
		assert.Equal(b, 126, b.start(sandbox.Command{Argv: []string{"sh", "-c", "true"}}).end().ExitCode, "a shell that is not listed")
		server.send("\n")
		assert.Equal(b, 126, server.end().ExitCode)
		assert.Equal(b, 126, b.start(onTerminal(shell("ls"))).end().ExitCode)
		b.write(folder("/workspace/bin"))
		b.do("cp /bin/true bin/later")
		b.do("bin/later")
	}},
	{"the limit on processes covers all commands together", func(b testBox) {
		b.needs("processes")
		const script = "for i in 1 2 3 4 5 6 7 8 9 10; do sleep 600 & done"
		b.do(script)
		out := b.start(shell(script)).end()
		assert.Equal(b, b.has(sandbox.Metering), out.OutOfProcesses, out.stderr)
		assert.NotZero(b, out.ExitCode)
		// One place is left, and then none.
		b.start(sandbox.Command{Argv: []string{"sleep", "600"}})
		out = b.start(sandbox.Command{Argv: []string{"sleep", "0"}}).end()
		assert.True(b, out.OutOfProcesses)
		assert.Equal(b, 126, out.ExitCode)
		require.NoError(b, b.KillAll(b.ctx))
		assert.False(b, b.start(shell("sleep 0")).end().OutOfProcesses)
	}},
	{"the limit on memory kills, and the box goes on", func(b testBox) {
		b.needsPart("memory")
		out := b.start(shell("dd if=/dev/zero of=/dev/null bs=256M count=1")).end()
		assert.True(b, out.OutOfMemory)
		assert.NotZero(b, out.ExitCode)
		out = b.start(shell("echo ok")).end()
		assert.Equal(b, "ok\n", out.stdout)
		assert.False(b, out.OutOfMemory)
	}},
	{"a full disk stops commands and writes, and loses nothing", func(b testBox) {
		b.write(file("/workspace/a", "old"))
		require.ErrorIs(b, b.tryWrite(file("/workspace/a", strings.Repeat("x", 5<<20))), sandbox.ErrTooLarge)
		assert.Equal(b, "old", b.read("/workspace/a")["/workspace/a"])
		assert.False(b, b.start(shell("head -c 3M /dev/zero >big")).end().OutOfDisk, "the failed write took no room")
		assert.True(b, b.start(shell("head -c 3M /dev/zero >big2")).end().OutOfDisk)
		b.do("rm big big2")
	}},
}

// transcript is output that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// started is a process that fails its test on any fault of the platform.
type started struct {
	sandbox.Process
	f              *fixture
	stdout, stderr *transcript
}

func (b testBox) start(cmd sandbox.Command) started { return b.startUntil(b.ctx, cmd) }

func (b testBox) startUntil(ctx context.Context, cmd sandbox.Command) started {
	b.Helper()
	s := started{f: b.fixture, stdout: &transcript{}, stderr: &transcript{}}
	if cmd.Stderr = s.stderr; cmd.Stdout == nil {
		cmd.Stdout = s.stdout
	}
	var err error
	s.Process, err = b.Start(ctx, cmd)
	require.NoError(b, err)
	return s
}

// do is sh for a started command.
func (b testBox) do(script string) string {
	b.Helper()
	out := b.start(shell(script)).end()
	require.Zero(b, out.ExitCode, "%s\n%s%s", script, out.stdout, out.stderr)
	return out.stdout
}

func withInput(cmd sandbox.Command) sandbox.Command {
	cmd.Input = true
	return cmd
}

func onTerminal(cmd sandbox.Command) sandbox.Command {
	cmd.Terminal = &sandbox.Window{Rows: 24, Columns: 80}
	return cmd
}

func (s started) end() outcome {
	s.f.Helper()
	result, err := s.Wait()
	require.NoError(s.f, err)
	return outcome{Result: result, stdout: s.stdout.String(), stderr: s.stderr.String()}
}

func (s started) send(input string) {
	s.f.Helper()
	_, err := io.WriteString(s, input)
	require.NoError(s.f, err)
}

func (s started) await(output string) {
	s.f.Helper()
	for limit := time.Now().Add(time.Minute); !strings.Contains(s.stdout.String(), output); time.Sleep(2 * time.Millisecond) {
		require.True(s.f, time.Now().Before(limit), "no %q in %q, with the errors %q", output, s.stdout, s.stderr)
	}
}

// assertStill checks that a loop, which added to a file twenty times a second, has died.
func (b testBox) assertStill(p string) {
	b.Helper()
	time.Sleep(100 * time.Millisecond)
	before := b.read(p)
	time.Sleep(300 * time.Millisecond)
	assert.Equal(b, before, b.read(p))
}
