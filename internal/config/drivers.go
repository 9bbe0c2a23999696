package config

import "github.com/triplane-run/triplane/pkg/contract"

// The drivers that make sandboxes.
const (
	NativeDriver  = "native"
	GVisorDriver  = "gvisor"
	MicroVMDriver = "microvm"
	// VercelDriver is never found on a machine: only a pool that names it has it.
	VercelDriver = "vercel"
)

// DriverNames lists the drivers that use the executor's own machine, weakest class first.
var DriverNames = []string{NativeDriver, GVisorDriver, MicroVMDriver}

// ClassOf is the isolation class that a driver gives.
func ClassOf(driver string) contract.Isolation {
	return map[string]contract.Isolation{
		NativeDriver: contract.Namespace, GVisorDriver: contract.GVisor, MicroVMDriver: contract.MicroVM, VercelDriver: contract.MicroVM,
	}[driver]
}

// Drivers holds the settings of the drivers that have any. None is needed: a driver joins an executor whose
// machine has what it takes. The paths are those of an executor's machine, so no other service looks at them.
type Drivers struct {
	GVisor  GVisor  `json:"gvisor"`
	MicroVM MicroVM `json:"microvm"`
}

// GVisor is the settings of the gvisor driver.
type GVisor struct {
	// Runsc is the program. By default it is looked for on PATH.
	Runsc string `json:"runsc"`
}

// MicroVM is the settings of the microvm driver.
type MicroVM struct {
	// QEMU and Virtiofsd are the programs. By default they are looked for on PATH, and where distributions put them.
	QEMU      string `json:"qemu"`
	Virtiofsd string `json:"virtiofsd"`
	// Kernel is the folder that `triplane microvm prepare` fills.
	Kernel string `json:"kernel"`
	// KVM runs guests on the processor itself. Without it they are emulated, and /dev/kvm is never opened.
	KVM bool `json:"kvm"`
}

func (c *checker) drivers() {
	vm := &c.Drivers.MicroVM
	c.anchor("drivers.gvisor.runsc", &c.Drivers.GVisor.Runsc)
	c.anchor("drivers.microvm.qemu", &vm.QEMU)
	c.anchor("drivers.microvm.virtiofsd", &vm.Virtiofsd)
	c.anchor("drivers.microvm.kernel", &vm.Kernel)
}
