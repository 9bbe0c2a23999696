//go:build linux && (amd64 || arm64)

package local

import (
	"fmt"
	"slices"
)

// LinuxAtLeast reports whether a release, such as 6.1.0-28-amd64, is of that version or a later one.
func LinuxAtLeast(release string, major, minor int) bool {
	var has [2]int
	_, err := fmt.Sscanf(release, "%d.%d", &has[0], &has[1])
	return err == nil && slices.Compare(has[:], []int{major, minor}) >= 0
}

// Overlays says why a jail cannot lay a box's disk over an image, if it cannot. Older kernels cannot mark a
// folder opaque in a tmpfs without root.
func (m *Machine) Overlays() error {
	if !LinuxAtLeast(m.Kernel, 6, 6) {
		return fmt.Errorf("that needs Linux 6.6 or later, and this is %s", m.Kernel)
	}
	return nil
}
