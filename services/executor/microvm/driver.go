//go:build linux && amd64

package microvm

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/local"
	"github.com/triplane-run/triplane/services/executor/local/jail"
	"github.com/triplane-run/triplane/services/executor/microvm/inside"
	"github.com/triplane-run/triplane/services/executor/microvm/kernel"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// monitorName is the argv[0] of a box's first process.
const monitorName = "triplane-monitor"

// Init must be among the first calls in main, and in TestMain. In a process that the driver started as a
// monitor, or that a VM started as its init, it does that work and never returns.
func Init() {
	inside.Main()
	jail.Main(monitorName, monitor)
}

// New returns the driver, or says what this machine lacks and how to get it.
func New(m *local.Machine, options Options) (sandbox.Driver, error) {
	h, err := newHypervisor(m, options)
	if err != nil {
		return nil, err
	}
	return m.Driver(h), nil
}

// hypervisor is the runtime that starts a VM in the jail.
type hypervisor struct {
	kernel  *kernel.Kernel
	version string
	host    size
	// settings are those that every box shares.
	settings settings
}

func newHypervisor(m *local.Machine, options Options) (_ *hypervisor, err error) {
	h := &hypervisor{host: hostSize(), settings: settings{Silence: 2 * time.Minute, Grace: 10 * time.Second}}
	if h.kernel, err = kernel.Open(options.Kernel); err != nil {
		return nil, err
	}
	if err := h.findPrograms(m, options); err != nil {
		return nil, errors.Join(err, h.kernel.Close())
	}
	return h, nil
}

func (h *hypervisor) findPrograms(m *local.Machine, options Options) (err error) {
	s := &h.settings
	if s.QEMU, err = options.findQEMU(); err != nil {
		return err
	}
	if s.Virtiofsd, err = options.findVirtiofsd(); err != nil {
		return err
	}
	if options.KVM {
		s.KVM = kvmDevice
		if err := checkKVM(s.KVM, os.Geteuid() == 0); err != nil {
			return err
		}
	}
	said, err := m.Version(s.QEMU)
	if err != nil {
		return err
	}
	if h.version, err = qemuVersion(said); err != nil {
		return fmt.Errorf("%s %w", s.QEMU, err)
	}
	said, err = m.Version(s.Virtiofsd)
	// The one that came with QEMU up to 7.2 names the version of FUSE, or QEMU's. Its successor says "virtiofsd 1.…".
	s.OldVirtiofsd = strings.Contains(said, " version ")
	return err
}

// qemuVersion picks the number from what QEMU says to --version.
func qemuVersion(said string) (string, error) {
	const oldest = 6 // its microvm has ACPI, and its balloon takes reports of free pages
	number := regexp.MustCompile(`^QEMU emulator version ([\d.]+)`).FindStringSubmatch(said)
	if number == nil {
		return "", fmt.Errorf("is not QEMU, for it says %q: correct drivers.microvm.qemu", said)
	}
	var major int
	if _, err := fmt.Sscanf(number[1], "%d", &major); err != nil || major < oldest {
		return "", fmt.Errorf("is QEMU %s: install version %d or later", number[1], oldest)
	}
	return number[1], nil
}

// Profile implements [local.Runtime].
func (h *hypervisor) Profile(p placement.Profile) placement.Profile {
	accelerator := "kvm"
	if h.settings.KVM == "" {
		accelerator = "emulated"
		p.Caveats = append(p.Caveats, "the VM's processor is emulated, and QEMU does not treat its emulator as a security boundary: "+
			"a guest that breaks out of it is held only by namespaces and seccomp; set drivers.microvm.kvm")
	}
	p.Driver, p.Isolation = "microvm", contract.MicroVM
	p.Runtime = fmt.Sprintf("qemu %s (%s), linux %s", h.version, accelerator, h.kernel.Release)
	// The guest's kernel does all this, whatever the host's can do.
	p.Gaps = nil
	p.Features = append(p.Features, events.FeatureWritableImage)
	local.Offer(&p, events.FeatureCommands, bindsCommands(h.kernel.Release))
	return p
}

// bindsCommands says why a kernel's Landlock will not do, if it is the first one, which forbids most renames.
func bindsCommands(release string) error {
	if !local.LinuxAtLeast(release, 5, 19) {
		return fmt.Errorf("the guest's kernel is %s: run `triplane microvm prepare` with Linux 5.19 or later", release)
	}
	return nil
}

// Launch implements [local.Runtime].
func (h *hypervisor) Launch(spec sandbox.Spec, config *jail.Config) (local.Launch, error) {
	s := h.settings
	room := spec.Resources
	for _, m := range spec.Mounts {
		room.Disk += contract.Size(min(m.Size, h.host.Memory))
	}
	s.Size = sizeFor(room, h.host)
	if s.KVM == "" {
		s.ClockRate = clockRate()
	}
	var err error
	if config.Runtime, err = json.Marshal(s); err != nil {
		return local.Launch{}, err
	}
	config.Outer = outerRoot(s)
	files, err := openBootFiles(h.kernel)
	if err != nil {
		return local.Launch{}, err
	}
	lease, stop, err := shareLease(spec.HeldUntil)
	if err != nil {
		return local.Launch{}, errors.Join(err, files[imageFile].Close(), files[initramfsFile].Close())
	}
	return local.Launch{
		Name: monitorName, Limits: s.Size.hostLimits(), Files: append(files, lease), Close: stop, Account: account, Unlucky: timerless,
	}, nil
}

// account takes the guest kernel's word for what a command used, since the host sees only the whole VM.
func account(agent sandbox.Result, err error, host sandbox.Result) (sandbox.Result, error) {
	if err != nil && host.OutOfMemory {
		err = fmt.Errorf("the host killed the VM for want of memory: %w", err)
	}
	return agent, err
}
