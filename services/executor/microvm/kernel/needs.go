package kernel

import "slices"

// neededModules are what a guest may load. Each may be built in, and brings what it depends on.
var neededModules = []string{
	"virtio_mmio", "virtio_console", "virtiofs", "virtio_balloon",
	"overlay",
	"nf_tables", "nft_chain_nat", "nft_nat",
}

// neededOptions must be set in the kernel's configuration. None of them can be a module.
var neededOptions = []string{
	"X86_64", "ACPI", "BLK_DEV_INITRD", "DEVTMPFS", "TMPFS", "TMPFS_XATTR",
	"MEMCG", "CGROUP_PIDS", "CFS_BANDWIDTH",
	"SECCOMP_FILTER", "SECURITY_LANDLOCK",
	"NF_TABLES_INET",
}

// lacks lists the modules that this release needs, and the one that prepared the kernel did not.
func (m Manifest) lacks() []string {
	return slices.DeleteFunc(slices.Clone(neededModules), func(name string) bool {
		return slices.Contains(m.Modules, name) || slices.Contains(m.BuiltIn, name)
	})
}
