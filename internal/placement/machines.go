package placement

import (
	"fmt"
	"math"

	"github.com/triplane-run/triplane/pkg/contract"
)

// Machines are the sizes that a provider offers: one CPU or an even number, each with the same memory.
type Machines struct {
	MemoryPerCPU contract.Size `json:"memory_per_cpu"`
	// UsualCPUs is for a job that states neither cpu nor memory.
	UsualCPUs int `json:"usual_cpus"`
}

// nearest is the smallest machine that has what was asked.
func (m Machines) nearest(asked contract.Resources) (cpu float64, memory contract.Size) {
	cpu = math.Ceil(max(asked.CPU, float64(asked.Memory)/float64(m.MemoryPerCPU)))
	switch {
	case cpu == 0:
		cpu = float64(m.UsualCPUs)
	case cpu > 1:
		cpu += math.Mod(cpu, 2)
	}
	return cpu, contract.Size(cpu) * m.MemoryPerCPU
}

// machine refuses a cap that is no machine's size, since the next larger would not hold the job to it.
func (j *judge) machine(t Terms) {
	asked := t.Resources
	if j.Machines == (Machines{}) || t.anyAmount {
		return
	}
	cpu, memory := j.Machines.nearest(asked)
	if j.Largest.CPU > 0 && cpu > j.Largest.CPU || (asked.CPU == 0 || asked.CPU == cpu) && (asked.Memory == 0 || asked.Memory == memory) {
		return // one that is too large has been refused as that
	}
	j.refuse(plane+"resources", fmt.Sprintf("ask for cpu: %v and memory: %s, or for one of those alone", cpu, memory),
		"the %s driver gives whole machines, of 1 or an even number of CPUs with %s each", j.Driver, j.Machines.MemoryPerCPU)
}
