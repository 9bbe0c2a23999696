package vercelapi

import "time"

// Plan is what a team pays for, and so what its sandboxes may be.
type Plan struct {
	LongestRun time.Duration
	// VCPUs is the most for one VM, and Concurrency how many VMs the team may run.
	VCPUs, Concurrency int
	Failover           bool
}

// Plans are by name.
var Plans = map[string]Plan{
	"hobby":      {LongestRun: 45 * time.Minute, VCPUs: 4, Concurrency: 10},
	"pro":        {LongestRun: 24 * time.Hour, VCPUs: 8, Concurrency: 10_000, Failover: true},
	"enterprise": {LongestRun: 24 * time.Hour, VCPUs: 32, Concurrency: 10_000, Failover: true},
}

// Limits of every plan.
const (
	// MemoryPerVCPU and Disk are in bytes. A VM has one vCPU, or an even number.
	MemoryPerVCPU = 2048 << 20
	Disk          = 64_000_000_000
	MostDrives    = 4
	MostTags      = 5
)

// Regions are where sandboxes run.
var Regions = []string{
	"arn1", "bom1", "cdg1", "cle1", "cpt1", "dub1", "fra1", "gru1", "hkg1", "hnd1",
	"iad1", "icn1", "kix1", "lhr1", "pdx1", "sfo1", "sin1", "syd1", "yul1",
}
