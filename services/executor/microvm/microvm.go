// Package microvm is the driver that gives each sandbox a kernel of its own, in QEMU's microvm machine.
//
// The first process of the box's jail is the monitor. It starts QEMU, and virtiofsd to show the VM the root that
// the jail has built. The VM's init is this same binary (package inside), which talks to the executor over one
// serial port. The VM has no network device: over a second port its connections and lookups come to the monitor
// (package relay), which makes them again in the jail, where they are caught for the gateway like any guest's.
package microvm

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/triplane-run/triplane/services/executor/microvm/kernel"
)

// Options configures the driver.
type Options struct {
	// Kernel is the folder that `triplane microvm prepare` filled.
	Kernel string
	// QEMU and Virtiofsd are the programs. By default they are looked for on PATH, and where distributions put them.
	QEMU, Virtiofsd string
	// KVM runs guests on the processor itself. Without it they are emulated, and /dev/kvm is never touched.
	KVM bool
}

// Files returns what the driver would be made from, as far as it is found. It runs nothing.
func Files(o Options) []string {
	files := []string{kernel.ManifestPath(o.Kernel)}
	for _, find := range []func() (string, error){o.findQEMU, o.findVirtiofsd} {
		if program, err := find(); err == nil {
			files = append(files, program)
		}
	}
	return files
}

func (o Options) findQEMU() (string, error) {
	return find(o.QEMU, "qemu", "qemu-system-x86_64 is not on PATH: install QEMU (Debian: apt install qemu-system-x86)", "qemu-system-x86_64")
}

func (o Options) findVirtiofsd() (string, error) {
	return find(o.Virtiofsd, "virtiofsd", "virtiofsd is not installed: install it (Debian 13, Ubuntu 24.04: apt install virtiofsd)",
		"virtiofsd", "/usr/libexec/virtiofsd", "/usr/lib/virtiofsd", "/usr/lib/qemu/virtiofsd")
}

// find returns the real path of the configured program, or else of the first of the usual ones.
func find(configured, setting, absent string, usual ...string) (string, error) {
	if configured != "" {
		program, err := locate(configured)
		if err != nil {
			return "", fmt.Errorf("%w: correct drivers.microvm.%s", err, setting)
		}
		return program, nil
	}
	for _, name := range usual {
		if program, err := locate(name); err == nil {
			return program, nil
		}
	}
	return "", errors.New(absent)
}

func locate(name string) (string, error) {
	program, err := exec.LookPath(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(program)
}
