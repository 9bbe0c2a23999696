package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

const plane = "agent_compute_contract.execution_plane."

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
	// ImagePaths are the top folders of the read-only image, where nothing can be made writable.
	ImagePaths []string `json:"image_paths"`
	// Gaps maps each resource that cannot be capped here (cpu, memory, processes, disk) to the reason
	// and the remedy.
	Gaps map[string]string `json:"gaps,omitempty"`
	events.Capabilities
}

// Unenforceable lists what a contract asks that this driver cannot hold a job to.
func (p Profile) Unenforceable(terms contract.ExecutionPlane) contract.Problems {
	var problems contract.Problems
	if !p.Isolation.AtLeast(terms.Isolation) {
		problems.Add(contract.Problem{
			Field:   plane + "isolation",
			Message: fmt.Sprintf("%s is not available: the %s driver gives %s", terms.Isolation, p.Driver, p.Isolation),
		})
	}
	asked := terms.Resources
	for name, set := range map[string]bool{"cpu": asked.CPU > 0, "memory": asked.Memory > 0, "disk": asked.Disk > 0, "processes": asked.Processes > 0} {
		if gap := p.Gaps[name]; set && gap != "" {
			problems.Add(contract.Problem{Field: plane + "resources." + name, Message: "cannot be enforced here: " + gap})
		}
	}
	for i, path := range terms.Filesystem.Write {
		inImage := func(dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }
		if path == "/" || slices.ContainsFunc(p.ImagePaths, inImage) {
			problems.Add(contract.Problem{
				Field:   fmt.Sprintf("%sfilesystem.write[%d]", plane, i),
				Message: fmt.Sprintf("%s cannot be written: the %s image is read-only", path, terms.Image),
				Fix:     "write under /workspace, /tmp or a new folder",
			})
		}
	}
	slices.SortFunc(problems, func(a, b contract.Problem) int { return strings.Compare(a.Field, b.Field) })
	return problems
}

// Envelope returns the limits that a job gets: those it asked for, and defaults that fit an ordinary
// build. It also says which of the defaults cannot be enforced.
func (p Profile) Envelope(asked contract.Resources) (contract.Resources, []string) {
	usual := contract.DefaultResources()
	r := contract.Resources{
		CPU: cmp.Or(asked.CPU, usual.CPU), Memory: cmp.Or(asked.Memory, usual.Memory),
		Disk: cmp.Or(asked.Disk, usual.Disk), Processes: cmp.Or(asked.Processes, usual.Processes),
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
