// Package native is the default sandbox driver. It confines a guest with Linux's namespaces, seccomp
// and cgroups, and needs no daemon, no image and no root. The guest shares the host's kernel.
package native
