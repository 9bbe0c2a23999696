package fleet

import "github.com/triplane-run/triplane/pkg/contract"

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
}
