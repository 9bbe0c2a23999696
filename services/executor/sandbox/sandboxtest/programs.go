//go:build linux

package sandboxtest

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// listed returns a box in which only the given programs may start.
func (f *fixture) listed(spec sandbox.Spec, commands ...string) testBox {
	f.uses(events.FeatureCommands)
	spec.Commands = commands
	return f.create(spec)
}

func (b testBox) exec(argv ...string) outcome {
	b.Helper()
	return b.run(sandbox.Command{Argv: argv, Dir: sandbox.Workspace})
}

var programCases = []testCase{
	{"a list is enforced or the box is refused", func(f *fixture) {
		spec := f.probeSpec(file("/workspace/plain", "#!/bin/sh\necho plain").mode(0o755), file("/workspace/other", "#!/bin/bash\necho other").mode(0o755),
			file("/workspace/a/x", "1"), folder("/workspace/b"))
		if !f.driver.Profile().Has(events.FeatureCommands) {
			plain := f.spec()
			plain.Commands = []string{"true"}
			require.ErrorIs(f, f.refused(plain), sandbox.ErrUnenforceable)
		}
		f.listed(spec, "env", "cat", "cp", "mv", "mkdir", "no-such-tool", "/tmp/tools", "./later", "./plain", "./other", probePath).share(listCases)
	}},
	{"a list leaves the limit on processes as it is", func(f *fixture) {
		f.needs("processes")
		spec := f.spec()
		spec.Resources.Processes = 2
		b := f.listed(spec, "sleep")
		for range 5 {
			b.sh("sleep 600 &")
		}
		assert.True(f, b.try("sleep 600 & sleep 600 &").OutOfProcesses)
	}},
}

var listCases = []sharedCase{
	{"only listed programs start, at any depth", func(b testBox) {
		assert.Equal(b, "a\n", b.sh("echo a | env env cat"))
		for _, script := range []string{
			"id", "env env id", "sh -c id", "cp /usr/bin/id mine; ./mine", "cp /usr/bin/id /tmp/cat; PATH=/tmp cat", "cp /usr/bin/id /dev/shm; /dev/shm/id",
		} {
			out := b.try(script)
			assert.Equal(b, 126, out.ExitCode, script)
			assert.Empty(b, out.stdout, script)
		}
		assert.Equal(b, 126, b.exec("false").ExitCode)
		out := b.exec("id")
		assert.Equal(b, 126, out.ExitCode)
		assert.Contains(b, out.stderr, "contract's commands")
		assert.Equal(b, 126, b.run(sandbox.Command{Argv: []string{"cat"}, Dir: "/", Env: map[string]string{"PATH": "/tmp"}}).ExitCode)

		// The shell is let in for a script, and for no other command.
		assert.Equal(b, 126, b.exec("env", "sh", "-c", "true").ExitCode)
	}},
	{"a path or a folder may be listed, and be filled by an earlier command", func(b testBox) {
		b.sh("mkdir -p /tmp/tools/deep; cp /usr/bin/id /tmp/tools/deep; cp /usr/bin/id later")
		assert.Equal(b, "1000\n1000\nplain\n", b.sh("/tmp/tools/deep/id -u; ./later -u; ./plain"))
		assert.Equal(b, 126, b.exec("./other").ExitCode, "its interpreter is not listed")
	}},
	{"a list forbids files in memory, and lets files move", func(b testBox) {
		assert.Equal(b, "operation not permitted\n", b.exec(probePath, "memfd").stdout)
		b.changes()
		assert.Empty(b, b.exec(probePath, "rename", "a/x", "b/x").stdout)
		assert.Equal(b, map[string]string{"/workspace/a/x": gone, "/workspace/b/x": "1"}, b.changed())
	}},
}
