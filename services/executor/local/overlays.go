//go:build linux && (amd64 || arm64)

package local

import "fmt"

// Overlays says why a jail cannot lay a box's disk over an image, if it cannot. Older kernels cannot mark a
// folder opaque in a tmpfs without root.
func (m *Machine) Overlays() error {
	var major, minor int
	if _, err := fmt.Sscanf(m.Kernel, "%d.%d", &major, &minor); err != nil || major < 6 || major == 6 && minor < 6 {
		return fmt.Errorf("that needs Linux 6.6 or later, and this is %s", m.Kernel)
	}
	return nil
}
