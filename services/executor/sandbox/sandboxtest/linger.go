//go:build linux

package sandboxtest

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// linger is a script that prints a line, and then waits for ten minutes. It holds a connection to the gateway
// all that time, by which the suite knows that it lives, without the driver's word for it.
const linger = `bash -c 'exec 3<>/dev/tcp/192.0.2.1/9; read -u 3; echo; read -u 3 -t 600' lingering`

// lingerAfar is the same for a box that has no gateway. The suite finds it among the machine's programs.
const lingerAfar = `bash -c 'echo; sleep 600; :' lingering`

func (f *fixture) linger() string {
	if f.subject.Remote != nil {
		return lingerAfar
	}
	return linger
}

// detach leaves such a process behind in a session of its own, and goes on once it runs.
func (f *fixture) detach() string { return "(setsid " + f.linger() + " &) | head -n 1 >/dev/null\n" }

// runsAfar reports whether a remote box has a program with that last argument.
func (f *fixture) runsAfar(name, last string) bool {
	return slices.ContainsFunc(f.subject.Remote.Programs(name), func(argv []string) bool { return len(argv) > 0 && argv[len(argv)-1] == last })
}

// watched returns a box with a gateway, in which scripts can linger.
func (f *fixture) watched(spec sandbox.Spec) testBox {
	gateway := NewGateway(f)
	spec.Gateway = gateway
	b := f.create(spec)
	b.gateway = gateway
	return b
}

func (b testBox) lingers() bool {
	if b.subject.Remote != nil {
		return b.runsAfar(b.name, "lingering")
	}
	return b.gateway.open.Load() > 0
}

func (b testBox) awaitDeath() {
	b.Helper()
	b.eventually("the command is killed", func() bool { return !b.lingers() })
}

// assertEmpty looks from both sides for a process that has outlived its command.
func (b testBox) assertEmpty() {
	b.Helper()
	b.awaitDeath()
	assert.NotContains(b, b.sh("cat /proc/[0-9]*/cmdline"), "lingering")
}

// background starts to linger, and returns once that has begun. The channel yields Run's error.
func (b testBox) background() <-chan error {
	ended := make(chan error, 1)
	go func() {
		_, err := b.Run(b.ctx, shell(b.linger()))
		ended <- err
	}()
	b.eventually("the command starts", b.lingers)
	return ended
}

// process is one of the host's, as /proc has it.
type process struct{ id, parent, started string }

// processes lists those that have not ended.
func processes() (all []process) {
	files, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, file := range files {
		stat, _ := os.ReadFile(file) // it may have ended since
		const state, parent, started = 0, 1, 19
		if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > started && fields[state] != "Z" {
			all = append(all, process{filepath.Base(filepath.Dir(file)), fields[parent], fields[started]})
		}
	}
	return all
}

// descendants lists the processes under one.
func descendants(pid int) (found []process) {
	all := processes()
	for parents := []string{fmt.Sprint(pid)}; len(parents) > 0; parents = parents[1:] {
		for _, p := range all {
			if p.parent == parents[0] {
				found, parents = append(found, p), append(parents, p.id)
			}
		}
	}
	return found
}
