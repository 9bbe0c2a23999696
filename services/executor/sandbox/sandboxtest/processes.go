//go:build linux

package sandboxtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// awaitGone is a script that waits until the processes whose ids are in a file have ended.
func awaitGone(name string) string {
	return "for p in $(cat " + name + "); do while kill -0 $p 2>/dev/null; do sleep 0.02; done; done"
}

var processCases = []sharedCase{
	{"a command has its words, variables, folder, output and exit code", func(b testBox) {
		s := b.start(sandbox.Command{
			Argv: []string{"sh", "-c", `cat; echo "$0 $A $PWD $(id -u)" >/dev/stdout; echo err >/dev/stderr; exit 3`, "zero"},
			Env:  map[string]string{"A": "\xff"}, Dir: "/tmp",
		})
		_, err := io.WriteString(s, "unwanted")
		require.ErrorIs(b, err, sandbox.ErrNoInput)
		out := s.end()
		assert.Equal(b, "zero \xff /tmp 1000\n", out.stdout)
		assert.Equal(b, "err\n", out.stderr)
		assert.Equal(b, 3, out.ExitCode)
		assert.False(b, out.Killed)
		assert.Equal(b, out, s.end())
	}},
	{"a command that cannot start ends as in a shell", func(b testBox) {
		for code, commands := range map[int][]sandbox.Command{
			127: {{Argv: []string{"absent"}}, {Argv: []string{"/absent"}}, {Argv: []string{"true"}, Dir: "/absent"}},
			126: {{Argv: []string{"/workspace/base/kept"}}, {Argv: []string{"true", "\x00"}}},
		} {
			for _, cmd := range commands {
				out := b.start(withInput(cmd)).end()
				assert.Equal(b, code, out.ExitCode, cmd.Argv)
				assert.Contains(b, out.stderr, "triplane: ")
			}
		}
		assert.Contains(b, b.start(onTerminal(sandbox.Command{Argv: []string{"/absent"}})).end().stdout, "triplane: ")
	}},
	{"a started command is confined as any other", func(b testBox) {
		if b.has(sandbox.ClosedKernel) {
			assert.Empty(b, b.do(probePath+" calls"))
		}
		assert.Equal(b, "0 1 2 3\n", b.do("echo $(ls /proc/self/fd)"))
		b.do("for p in /usr/new /triplane/in/new /new; do if touch $p 2>/dev/null; then exit 1; fi; done")
		b.do("kill -TERM 1 2>/dev/null || true; if cat /proc/1/mem; then exit 1; fi")
	}},
	{"many commands run at once, each with its own input and output", func(b testBox) {
		var all []started
		for i := range 5 {
			all = append(all, b.start(withInput(sandbox.Command{Argv: []string{"sh", "-c", fmt.Sprint("read word; echo $word; exit ", i)}})))
		}
		for i := len(all) - 1; i >= 0; i-- {
			all[i].send(fmt.Sprintln("to", i))
			out := all[i].end()
			assert.Equal(b, fmt.Sprintln("to", i), out.stdout)
			assert.Equal(b, i, out.ExitCode)
		}
	}},
	{"a server that one command leaves is reached by the next", func(b testBox) {
		b.do("mkfifo /tmp/ready; " + probePath + " listen 127.0.0.1:8080 /tmp/ready & cat /tmp/ready")
		for range 2 { // it prints as it answers, with nobody left to read that
			assert.Equal(b, "served\n", b.do("bash -c 'cat </dev/tcp/127.0.0.1/8080'"))
		}
		b.do("rm /tmp/ready")
	}},
	{"a socket that blocks waits for its peer", func(b testBox) {
		assert.Equal(b, "read\nreadv\n", b.do(probePath+" block"))
	}},
	{"an orphan that prints for ever does not hold up the end", func(b testBox) {
		b.do("yes >&2 & echo done")
		require.NoError(b, b.KillAll(b.ctx))
	}},
	{"large input and output pass whole", func(b testBox) {
		input := strings.Repeat("0123456789abcde\n", 1<<16)
		s := b.start(withInput(shell("cat")))
		s.send(input)
		require.NoError(b, s.Close())
		assert.True(b, s.end().stdout == input) //nolint:testifylint // A diff would be megabytes.
		_, err := io.WriteString(s, "late")
		assert.ErrorIs(b, err, sandbox.ErrNoInput)
	}},
	{"unread input blocks its writer, and nothing else", func(b testBox) {
		s := b.start(withInput(sandbox.Command{Argv: []string{"sleep", "600"}}))
		written := make(chan error, 1)
		go func() {
			_, err := s.Write(make([]byte, 8<<20))
			written <- err
		}()
		assert.Equal(b, "ok\n", b.do("sleep 0.2; echo ok"))
		require.Empty(b, written)
		require.NoError(b, s.Signal(b.ctx, "TERM"))
		assert.Equal(b, 128+15, s.end().ExitCode)
		assert.ErrorIs(b, <-written, sandbox.ErrNoInput)
	}},
	{"a command that closes its input takes no more", func(b testBox) {
		s := b.start(withInput(shell("exec sleep 600 <&-")))
		b.eventually("a write fails", func() bool {
			_, err := s.Write(make([]byte, 32<<10))
			return errors.Is(err, sandbox.ErrNoInput)
		})
	}},
	{"blocked output holds up its command, and nothing else", func(b testBox) {
		b.restsOn(sandbox.FlowControl)
		var got atomic.Int64
		release := make(chan struct{})
		cmd := shell("head -c 2M /dev/zero; : >/tmp/printed")
		cmd.Stdout = writerFunc(func(p []byte) error {
			got.Add(int64(len(p)))
			<-release
			return nil
		})
		s := b.start(cmd)
		b.eventually("output comes", func() bool { return got.Load() > 0 })
		b.do("sleep 0.2; test ! -e /tmp/printed")
		b.changes()
		close(release)
		assert.Zero(b, s.end().ExitCode)
		assert.EqualValues(b, 2<<20, got.Load())
	}},
	{"a writer that fails ends its command", func(b testBox) {
		broken, cmd := errors.New("broken"), shell("echo up; sleep 600")
		cmd.Stdout = writerFunc(func([]byte) error { return broken })
		_, err := b.start(cmd).Wait()
		require.ErrorIs(b, err, broken)
		b.do("true")
	}},
	{"a signal reaches the command's group, and no other", func(b testBox) {
		other := b.start(withInput(shell("read go")))
		s := b.start(shell(`trap 'echo parent' USR1; (trap 'echo child; exit' USR1; echo up; for i in $(seq 9999); do sleep 0.05 || :; done) &
			wait || wait; exit 7`))
		s.await("up")
		require.ErrorIs(b, s.Signal(b.ctx, "NONSENSE"), sandbox.ErrNoSignal)
		require.NoError(b, s.Signal(b.ctx, "SIGUSR1"))
		out := s.end()
		assert.ElementsMatch(b, []string{"up", "parent", "child"}, strings.Fields(out.stdout))
		assert.Equal(b, 7, out.ExitCode)
		require.NoError(b, s.Signal(b.ctx, "KILL"))
		require.NoError(b, other.Resize(b.ctx, sandbox.Window{Rows: 1, Columns: 1}))
		other.send("\n")
		assert.Zero(b, other.end().ExitCode)
	}},
	{"the end of ctx kills the command's session, and no more", func(b testBox) {
		ctx, cancel := context.WithCancel(b.ctx)
		defer cancel()
		b.startUntil(ctx, shell("sleep 600 & echo $! >/tmp/spared")).end()
		s := b.startUntil(ctx, sandbox.Command{Argv: []string{"bash", "-c", `cd /tmp; sleep 600 & echo $! >doomed
			setsid sh -c 'echo $$ >>spared; echo left; exec sleep 600' &
			set -m; sleep 600 & echo $! >>doomed; echo up; wait`}})
		s.await("up")
		s.await("left")
		cancel()
		out := s.end()
		assert.True(b, out.Killed)
		assert.Equal(b, 128+9, out.ExitCode)
		b.do(awaitGone("/tmp/doomed") + "; for p in $(cat /tmp/spared); do kill -0 $p; done")
		out = b.startUntil(ctx, shell("echo ran")).end()
		assert.True(b, out.Killed)
		assert.Empty(b, out.stdout)
	}},
	{"KillAll and Run kill everything, and the box goes on", func(b testBox) {
		for _, kill := range []func(){func() { require.NoError(b, b.KillAll(b.ctx)) }, func() { b.sh("true") }} {
			b.do("echo >/tmp/beat; setsid sh -c 'while :; do echo >>/tmp/beat; sleep 0.05; done' &")
			s := b.start(sandbox.Command{Argv: []string{"sleep", "600"}})
			kill()
			out := s.end()
			assert.True(b, out.Killed)
			assert.Equal(b, 128+9, out.ExitCode)
			b.assertStill("/tmp/beat")
		}
		assert.Equal(b, "ok\n", b.do("echo ok"))
	}},
	{"a command's own use is reported", func(b testBox) {
		out := b.start(shell("i=0; while [ $i -lt 10000 ]; do i=$((i+1)); done")).end()
		assert.Greater(b, out.CPU, time.Millisecond)
	}},
}

var terminalCases = []sharedCase{
	{"a terminal has a size, echoes, and takes Ctrl-D", func(b testBox) {
		s := b.start(onTerminal(shell("test -t 0; test -t 1; stty size >&2; read go; stty size; cat >/tmp/typed; echo end")))
		s.await("24 80\r\n")
		require.NoError(b, s.Resize(b.ctx, sandbox.Window{Rows: 50, Columns: 132}))
		s.send("go\n")
		s.await("50 132\r\n")
		s.send("half a line")
		require.NoError(b, s.Close())
		out := s.end()
		assert.Zero(b, out.ExitCode)
		assert.Equal(b, "24 80\r\ngo\r\n50 132\r\nhalf a lineend\r\n", out.stdout)
		assert.Empty(b, out.stderr)
		assert.Equal(b, "half a line", b.do("cat /tmp/typed"))
	}},
	{"Ctrl-D ends one read, and Ctrl-Z stops a job", func(b testBox) {
		s := b.start(onTerminal(sandbox.Command{Argv: []string{"bash", "--norc", "-i"}, Env: map[string]string{"PS1": "[$?]"}}))
		s.await("[0]")
		s.send("sh -c 'echo u$0; cat; echo do$1; exec sleep 600' p ne\n")
		s.await("up")
		s.send("\x04")
		s.await("done")
		s.send("\x1a")
		s.await("Stopped")
		s.send("jobs -s | wc -l | sed s/^/stopped:/\n")
		s.await("stopped:1")
	}},
	{"a resize is signalled", func(b testBox) {
		s := b.start(onTerminal(shell("trap 'exit 5' WINCH; echo up; while :; do sleep 0.05; done")))
		s.await("up")
		require.NoError(b, s.Resize(b.ctx, sandbox.Window{Rows: 10, Columns: 10}))
		assert.Equal(b, 5, s.end().ExitCode)
	}},
	{"Ctrl-C stops a shell's job, and not the shell", func(b testBox) {
		s := b.start(onTerminal(sandbox.Command{Argv: []string{"bash", "--norc", "-i"}, Env: map[string]string{"PS1": "[$?]"}}))
		s.await("[0]")
		// The job itself says that it is up, so that the key does not race with an exec.
		s.send("echo u''p >/tmp/ready; cat /tmp/ready -\n")
		s.await("up")
		s.send("\x03")
		s.await("[130]")
		s.send("exit 4\n")
		out := s.end()
		assert.Equal(b, 4, out.ExitCode)
		assert.NotContains(b, out.stdout, "no job control")
	}},
	{"all that a command printed to a terminal comes before its end", func(b testBox) {
		assert.Equal(b, 5000, strings.Count(b.start(onTerminal(shell("seq 5000"))).end().stdout, "\r\n"))
	}},
}
