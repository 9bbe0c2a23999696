package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Profile is what a driver can enforce on this machine. A job that asks for more is refused.
type Profile struct {
	Driver    string             `json:"driver"`
	Isolation contract.Isolation `json:"isolation"`
	// Runtime is the version of what isolates the guest: for the native driver, the kernel.
	Runtime string `json:"runtime"`
	OS      string `json:"os"`
	Arch    string `json:"arch"`
	// ImageVersion describes the host image, which has no digest: the distribution and its release.
	ImageVersion string `json:"image_version"`
	// ImagePaths are the top folders of the host image, where nothing can be made writable.
	ImagePaths []string `json:"image_paths"`
	// Gaps maps each resource that cannot be capped here (cpu, memory, processes, disk) to the reason
	// and the remedy.
	Gaps map[string]string `json:"gaps,omitempty"`
	// Machines is set by a driver that gives whole machines, and caps nothing within them.
	Machines Machines `json:"machines,omitzero"`
	events.Capabilities
}

// Platform is what its images must be built for, such as linux/amd64.
func (p Profile) Platform() string { return p.OS + "/" + p.Arch }

// Describe is the profile as callers see it.
func (p Profile) Describe() events.Driver {
	return events.Driver{
		Name: p.Driver, Isolation: p.Isolation, Runtime: p.Runtime, OS: p.OS, Arch: p.Arch, Gaps: p.Gaps, Capabilities: p.Capabilities,
	}
}

// Envelope returns the limits that a job gets: those it asked for, and defaults that fit an ordinary
// build and the driver. It also says which of the defaults cannot be enforced.
func (p Profile) Envelope(asked contract.Resources) (contract.Resources, []string) {
	usual, most := contract.DefaultResources(), p.Largest
	r := contract.Resources{
		CPU: limit(asked.CPU, usual.CPU, most.CPU), Memory: limit(asked.Memory, usual.Memory, most.Memory),
		Disk: limit(asked.Disk, usual.Disk, most.Disk), Processes: limit(asked.Processes, usual.Processes, most.Processes),
	}
	if p.Machines != (Machines{}) {
		r.CPU, r.Memory = p.Machines.nearest(asked)
	}
	lift := map[string]func(){
		"cpu": func() { r.CPU = 0 }, "memory": func() { r.Memory = 0 }, "disk": func() { r.Disk = 0 }, "processes": func() { r.Processes = 0 },
	}
	byReason := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(p.Gaps)) {
		lift[name]()
		byReason[p.Gaps[name]] = append(byReason[p.Gaps[name]], name)
	}
	var gaps []string
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		gaps = append(gaps, fmt.Sprintf("no limit on %s: %s", strings.Join(byReason[reason], ", "), reason))
	}
	return r, gaps
}

// Life is how long a job's sandbox may live. It is less than the contract's only where that has the default.
func (p Profile) Life(terms contract.ExecutionPlane) time.Duration {
	return limit(0, terms.SessionTimeout(), time.Duration(p.LongestRun))
}

func limit[T cmp.Ordered](asked, usual, largest T) T {
	return cmp.Or(asked, min(usual, cmp.Or(largest, usual)))
}
