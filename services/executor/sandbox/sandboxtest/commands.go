//go:build linux

package sandboxtest

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

var commandCases = []testCase{
	{"without a gateway", func(f *fixture) {
		f.probeBox(file("/workspace/plain", "text"), file("/workspace/junk", "\x00").mode(0o755), folder("/workspace/shut").mode(0),
			file("/workspace/bin/where", "#!/bin/sh\npwd").mode(0o755), file("/workspace/repo/old/a", "a")).share(plainCases, offlineCases)
	}},
	{"with a gateway", func(f *fixture) { f.watched(f.spec()).share(killCases) }},
}

var plainCases = []sharedCase{
	{"streams and exit code", func(b testBox) {
		out := b.try(`printf 'a\000\377'; printf b >&2; echo c >/dev/stderr; echo d >/dev/stdout; exit 3`)
		assert.Equal(b, "a\x00\xffd\n", out.stdout)
		assert.Equal(b, "bc\n", out.stderr)
		assert.Equal(b, 3, out.ExitCode)
	}},
	{"a signal and exit 137 are not kills", func(b testBox) {
		for script, code := range map[string]int{"exit 137": 137, "kill -KILL $$": 137, "kill -TERM $$": 143, "kill -HUP $$": 129} {
			out := b.try(script)
			if r := b.subject.Remote; r != nil && r.Crowded {
				out.OutOfMemory = false // another machine's may have come just then
			}
			assert.Equal(b, sandbox.Result{ExitCode: code, CPU: out.CPU, PeakMemory: out.PeakMemory}, out.Result, script)
		}
	}},
	{"what cannot start ends as in a shell", func(b testBox) {
		for _, c := range []struct {
			program, dir string
			code         int
		}{
			{"no-such-tool", "/", 127}, {"./absent", "/workspace", 127}, {"true", "/absent", 127},
			{"./plain", "/workspace", 126}, {"./junk", "/workspace", 126}, {"/workspace", "/", 126},
			{"true", "/workspace/plain", 126}, {"true", "/workspace/shut", 126}, {"/bin/tr\x00ue", "/", 126},
		} {
			out := b.run(sandbox.Command{Argv: []string{c.program}, Dir: c.dir})
			assert.Equal(b, c.code, out.ExitCode, "%+v", c)
			assert.Equal(b, 1, strings.Count(out.stderr, "\n"), out.stderr)
		}
		assert.Equal(b, 126, b.run(sandbox.Command{Argv: []string{"true", strings.Repeat("x", 1<<20)}, Dir: "/"}).ExitCode)
	}},
	{"a program is found on the command's PATH, and runs in its folder", func(b testBox) {
		out := b.run(sandbox.Command{Argv: []string{"where"}, Dir: "/tmp", Env: map[string]string{"PATH": "/absent:/workspace/bin"}})
		assert.Equal(b, "/tmp\n", out.stdout)
	}},
	{"input is empty", func(b testBox) {
		assert.Equal(b, "end\n", b.sh("cat; cat /dev/stdin; echo end"))
	}},
	{"a command's processes can signal each other", func(b testBox) {
		assert.Equal(b, "caught\n143\n", b.sh(`trap 'echo caught' USR1; kill -USR1 $$; sleep 600 & kill $!; wait $! || echo $?`))
	}},
	{"a context that has ended starts nothing, and the outbox is emptied all the same", func(b testBox) {
		b.sh("echo earlier >" + sandbox.Outbox + "/said")
		ctx, cancel := context.WithCancel(b.ctx)
		cancel()
		result, err := b.Run(ctx, shell(": >"+sandbox.Outbox+"/said"))
		require.NoError(b, err)
		assert.True(b, result.Killed)
		_, err = b.ReadFile(b.ctx, sandbox.Outbox+"/said", 100)
		assert.ErrorIs(b, err, fs.ErrNotExist)
	}},
	{"a context that ends as the command starts kills it, and not the next", func(b testBox) {
		rounds := 20
		if b.subject.Remote != nil {
			rounds = 4 // its start takes so long that every round goes the same way
		}
		for round := range rounds {
			ctx, cancel := context.WithTimeout(b.ctx, time.Duration(round)*50*time.Microsecond)
			result, err := b.Run(ctx, shell("sleep 600"))
			cancel()
			require.NoError(b, err)
			assert.True(b, result.Killed)
			b.sh("true")
		}
	}},
	{"large output comes whole", func(b testBox) {
		out := b.try("yes abc | head -c 20M & yes e | head -c 1038090 >&2; wait")
		assert.Len(b, out.stdout, 20<<20)
		assert.Equal(b, 5<<20, strings.Count(out.stdout, "abc\n"))
		assert.Len(b, out.stderr, 1038090)
	}},
	{"a writer's failure ends the command", func(b testBox) {
		broken := errors.New("broken")
		cmd := shell("echo a; sleep 600")
		cmd.Stdout = writerFunc(func([]byte) error { return broken })
		_, err := b.Run(b.ctx, cmd)
		require.ErrorIs(b, err, broken)
		require.NoError(b, b.ctx.Err())
		assert.Equal(b, "b\n", b.sh("echo b"))
	}},
	{"terminals work", func(b testBox) {
		assert.Equal(b, "typed", b.sh(probePath+" terminal"))
	}},
	{"git works, and renames a folder from a layer", func(b testBox) {
		b.sh("cd repo; git init -q; git add .; git -c user.name=t -c user.email=t@example.test commit -qm one")
		out := b.box(layerOf(file("/workspace/repo/old/a", "a")), b.changes()).try("cd repo; git mv old new; git status --porcelain")
		assert.Equal(b, "R  old/a -> new/a\n", out.stdout)
		assert.Empty(b, out.stderr)
	}},
	{"with no list of programs, files may be made in memory", func(b testBox) {
		b.uses(events.FeatureCommands)
		assert.Zero(b, b.exec(probePath, "memfd").ExitCode)
	}},
	{"a 128 MiB file fits in shared memory", func(b testBox) {
		assert.Equal(b, "134217728\n", b.sh("head -c 128M /dev/zero >/dev/shm/big; stat -c %s /dev/shm/big"))
		assert.Empty(b, b.changed())
	}},
}

// killCases need a box in which scripts can linger.
var killCases = []sharedCase{
	{"children end with the command", func(b testBox) {
		assert.Equal(b, "ok\n", b.sh(b.detach()+"sleep 600 & echo ok"))
		b.assertEmpty()
	}},
	{"cancelling kills a detached child, and keeps the box", func(b testBox) {
		ctx, cancel := context.WithCancel(b.ctx)
		defer cancel()
		cmd := shell(b.detach() + "trap '' TERM; echo kept >file; echo ready; sleep 600")
		cmd.Stdout = writerFunc(func([]byte) error {
			assert.True(b, b.lingers())
			cancel()
			return nil
		})
		result, err := b.Run(ctx, cmd)
		require.NoError(b, err)
		assert.True(b, result.Killed)
		assert.False(b, result.OutOfMemory)
		assert.Equal(b, 137, result.ExitCode)
		b.assertEmpty()
		assert.Equal(b, "kept\n", b.sh("cat file"))
	}},
	{"a timeout kills a busy command, and keeps its output", func(b testBox) {
		ctx, cancel := context.WithCancelCause(b.ctx)
		defer cancel(nil)
		var output bytes.Buffer
		cmd := shell(b.detach() + "echo before; while :; do :; done")
		cmd.Stdout = writerFunc(func(p []byte) error {
			output.Write(p)
			time.AfterFunc(200*time.Millisecond, func() { cancel(context.DeadlineExceeded) })
			return nil
		})
		result, err := b.Run(ctx, cmd)
		require.NoError(b, err)
		assert.Equal(b, sandbox.Result{ExitCode: 137, Killed: true, CPU: result.CPU, PeakMemory: result.PeakMemory}, result)
		assert.Equal(b, "before\n", output.String())
		b.assertEmpty()
	}},
	{"cancelling does not wait for a slow reader", func(b testBox) {
		ctx, cancel := context.WithCancel(b.ctx)
		defer cancel()
		cmd := shell(b.detach() + "head -c 100M /dev/zero; sleep 600")
		cmd.Stdout = writerFunc(func([]byte) error {
			cancel()
			b.awaitDeath()
			return nil
		})
		result, err := b.Run(ctx, cmd)
		require.NoError(b, err)
		assert.True(b, result.Killed)
	}},
}
