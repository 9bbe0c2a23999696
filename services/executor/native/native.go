// Package native is the default sandbox driver. It confines a guest with Linux's namespaces, seccomp
// and cgroups, and needs no daemon, no image and no root. The guest shares the host's kernel.
package native

// Options configures a Driver.
type Options struct {
	// Dir holds the journal. It is made if it is missing, and only this process may use it.
	Dir string
	// Folders are extra tool folders. The guest sees each read-only at the same path, with its bin on PATH.
	Folders []string
	// Hide lists host paths that the guest must not see, even under a system folder. Dir is always hidden.
	Hide []string
}
