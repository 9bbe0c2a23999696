//go:build linux

package sandboxtest

import (
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// hold is a script that touches some mebibytes of memory, and ends.
func hold(mebibytes int) string {
	return fmt.Sprintf("dd if=/dev/zero of=/dev/null count=1 iflag=fullblock bs=%dM", mebibytes)
}

// burn is a script that uses half a second of processor time. It reads its own clock, which is exact, whereas
// `ulimit -t` goes by samples, and on a busy machine ends a process early.
const burn = `sh -c 'while read -r stat </proc/$$/stat; set -- $stat; [ $((${14} + ${15})) -lt 50 ]; do :; done'` + "\n"

var limitCases = []testCase{
	{"usage is counted for each command", func(f *fixture) {
		b := f.box()
		busy := b.try(burn + hold(100))
		least := 450 * time.Millisecond
		if !f.onLinux() {
			least /= 20 // gVisor's clock counts the time that the host gave to others too
		}
		assert.Greater(f, busy.CPU, least)
		began := time.Now()
		idle, most := b.try("true"), busy.CPU
		if f.driver.Profile().Isolation == contract.MicroVM && f.subject.Remote == nil {
			most = max(most, time.Since(began)) // an emulated guest counts a stall of its host as the command's work
		}
		assert.Less(f, idle.CPU, most)
		if !f.has(sandbox.Metering) {
			assert.Zero(f, busy.PeakMemory, "what is not measured is not made up")
			return
		}
		assert.GreaterOrEqual(f, busy.PeakMemory, int64(100*contract.MiB))
		assert.Positive(f, idle.PeakMemory)
		assert.Less(f, idle.PeakMemory, int64(100*contract.MiB))
	}},
	{"cpu", func(f *fixture) {
		f.needsPart("cpu")
		spec := f.spec()
		spec.Resources.CPU = 0.1
		b, began := f.create(spec), time.Now()
		out := b.try("timeout 1 sh -c 'while :; do :; done'")
		assert.Equal(f, 124, out.ExitCode)
		// A share, which a slow or busy machine can only lower.
		assert.Less(f, out.CPU.Seconds()/time.Since(began).Seconds(), 2*spec.Resources.CPU)
	}},
	{"memory kills the command and spares the box", func(f *fixture) {
		f.needsPart("memory")
		spec := f.spec()
		spec.Resources.Memory = 64 * contract.MiB
		b := f.create(spec)
		for range 2 {
			out := b.try("exec " + hold(256))
			assert.True(f, out.OutOfMemory)
			assert.Equal(f, 137, out.ExitCode)
			out = b.try(hold(16))
			assert.False(f, out.OutOfMemory)
			assert.Zero(f, out.ExitCode)
		}
	}},
	{"files that fill the memory spare the box", func(f *fixture) {
		f.needsPart("memory")
		spec := f.spec()
		spec.Resources.Memory = 32 * contract.MiB
		b := f.create(spec)
		b.sh("printf 1 >a; head -c 16M /dev/zero >/tmp/big")
		for range 3 {
			assert.NotZero(f, b.try("head -c 256M /dev/zero >>/dev/shm/big").ExitCode)
		}
		assert.Equal(f, map[string]string{"/workspace/a": "1"}, b.changed(sandbox.Workspace))
	}},
	{"part of a machine is refused", func(f *fixture) {
		if !f.wholeMachines() {
			f.Skip("the profile declares no sizes of machines")
		}
		whole := f.spec()
		for _, part := range []contract.Resources{{CPU: 0.5, Memory: whole.Resources.Memory / 2}, {CPU: 1, Memory: whole.Resources.Memory / 2}} {
			spec := f.spec()
			spec.Resources.CPU, spec.Resources.Memory = part.CPU, part.Memory
			require.ErrorIs(f, f.refused(spec), sandbox.ErrUnenforceable)
		}
	}},
	{"processes", func(f *fixture) {
		f.needs("processes")
		spec := f.spec()
		spec.Resources.Processes = 8
		b := f.create(spec)
		out := b.try("for i in 1 2 3 4 5 6 7 8; do sleep 600 & done")
		assert.Equal(f, f.has(sandbox.Metering), out.OutOfProcesses)
		assert.NotZero(f, out.ExitCode)
		out = b.try("for i in 1 2 3 4 5 6 7; do sleep 600 & done")
		assert.False(f, out.OutOfProcesses)
		assert.Zero(f, out.ExitCode)
	}},
	{"one process is enough for the box", func(f *fixture) {
		f.needs("processes")
		spec := f.spec()
		spec.Resources.Processes = 1
		b := f.create(spec)
		assert.Equal(f, "ok\n", b.sh("printf 1 >a; echo ok"))
		assert.Len(f, b.changed(), 1)
	}},
	{"disk is shared by the writable paths", func(f *fixture) {
		f.needs("disk")
		spec := f.spec()
		spec.Resources.Disk = 8 * contract.MiB
		b := f.create(spec)
		assert.False(f, b.try("head -c 5M /dev/zero >a").OutOfDisk)
		out := b.try("head -c 5M /dev/zero >/tmp/b")
		assert.True(f, out.OutOfDisk)
		assert.NotZero(f, out.ExitCode)
		assert.Len(f, b.changed(), 2)
		assert.False(f, b.try("rm a").OutOfDisk)
	}},
	{"empty files fill the disk too", func(f *fixture) {
		f.needs("disk")
		spec := f.spec()
		spec.Resources.Disk = contract.MiB
		out := f.create(spec).try("for i in $(seq 20000); do : >$i; done")
		assert.True(f, out.OutOfDisk)
		assert.NotZero(f, out.ExitCode)
	}},
	{"layers over the disk limit are refused", func(f *fixture) {
		f.needs("disk")
		spec := f.spec(layerOf(file("/workspace/a", strings.Repeat("x", 4<<20))))
		spec.Resources.Disk = contract.MiB
		assert.ErrorIs(f, f.refused(spec), sandbox.ErrTooLarge)
	}},
	{"a limit is enforced or the box is refused", func(f *fixture) {
		spec := f.spec()
		spec.Resources = contract.Resources{}
		require.Error(f, f.refused(spec))
		if len(f.driver.Profile().Gaps) > 0 {
			spec.Resources = contract.Resources{CPU: 1, Memory: contract.GiB, Disk: contract.GiB, Processes: 100}
			require.Error(f, f.refused(spec))
		}
	}},
}
