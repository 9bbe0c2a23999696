//go:build tools

package bench

import (
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
)

const mib = 1 << 20

// pss is the memory of some processes in MiB, with each shared page divided among those who share it.
func pss(b *testing.B, pids ...int) (total float64) {
	b.Helper()
	for _, pid := range pids {
		rollup, err := process(b, pid).ProcSMapsRollup()
		require.NoError(b, err)
		total += float64(rollup.Pss) / mib
	}
	return total
}

// cpuTime is what some processes have used so far, without their children.
func cpuTime(b *testing.B, pids ...int) (total time.Duration) {
	b.Helper()
	for _, pid := range pids {
		stat, err := process(b, pid).Stat()
		require.NoError(b, err)
		total += time.Duration(stat.CPUTime() * float64(time.Second))
	}
	return total
}

func process(b *testing.B, pid int) procfs.Proc {
	b.Helper()
	p, err := procfs.NewProc(pid)
	require.NoError(b, err)
	return p
}
