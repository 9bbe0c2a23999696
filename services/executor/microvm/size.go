//go:build linux && amd64

package microvm

import (
	"math"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/pkg/contract"
)

// size is that of a machine.
type size struct {
	CPUs   int
	Memory int64
}

const mebibyte = int64(contract.MiB)

func hostSize() size {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // it fails only for a bad pointer
	return size{CPUs: runtime.NumCPU(), Memory: int64(info.Totalram+info.Totalswap) * int64(info.Unit)}
}

// sizeFor returns a VM in which a box can reach its limits, unless those are beyond the host.
func sizeFor(r contract.Resources, host size) size {
	const (
		mostCPUs = 255 // with more, a guest needs an IOMMU
		// system is for the kernel, the agent and its connections. The kernel also takes a share, to keep
		// track of pages and files.
		system, share = 384 * mebibyte, 16
	)
	// The files that a box starts with are in memory, and not counted against the commands.
	usable := min(min(int64(r.Memory), host.Memory)+min(int64(r.Disk), host.Memory), host.Memory)
	return size{
		CPUs:   int(min(math.Ceil(r.CPU), float64(host.CPUs), mostCPUs)),
		Memory: (usable + usable/share + system) / mebibyte * mebibyte,
	}
}

// hostLimits hold QEMU and virtiofsd to what a VM of this size needs. No honest one reaches them.
func (s size) hostLimits() contract.Resources {
	const programs, threads = 512 * mebibyte, 128
	return contract.Resources{CPU: float64(s.CPUs + 1), Memory: contract.Size(s.Memory + s.Memory/128 + programs), Processes: s.CPUs + threads}
}
