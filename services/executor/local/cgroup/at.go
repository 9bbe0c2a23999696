//go:build linux

package cgroup

// At returns the tree under a v2 cgroup that is known to pass on every controller, such as a VM's root.
func At(dir string) *Tree {
	return &Tree{unified: true, parents: map[string]string{cpu: dir, memory: dir, pids: dir}}
}
