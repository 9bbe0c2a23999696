//go:build linux && amd64

package microvm

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/triplane-run/triplane/services/executor/local/jail"
	"github.com/triplane-run/triplane/services/executor/microvm/inside"
)

// settings tell a monitor how to run its VM.
type settings struct {
	QEMU, Virtiofsd string
	// OldVirtiofsd is set for the program in C that came with QEMU.
	OldVirtiofsd bool
	// KVM is the device, or empty for emulation.
	KVM  string
	Size size
	// ClockRate is that of the host's time stamp counter in kHz, which an emulated guest reads as its own.
	ClockRate int64
	// Silence is how long a guest may take to boot, and then to show that it lives. Grace is how long it may
	// outlive the executor's lease, while its agent kills the commands and says so.
	Silence, Grace time.Duration
}

// QEMU's descriptors.
const (
	imageFD = 3 + iota
	initramfsFD
	channelFD
	relayFD
	rootFD
)

// prefix is where QEMU is installed, such as /usr.
func (s settings) prefix() string { return filepath.Dir(filepath.Dir(s.QEMU)) }

func (s settings) firmware() [2]string {
	return [2]string{filepath.Join(s.prefix(), "share/qemu"), filepath.Join(s.prefix(), "share/seabios")}
}

// qemuArguments describe a machine with nothing but a console, two serial ports, a root and a balloon.
func (s settings) qemuArguments(modules []string) []string {
	// No guest may make VMs of its own, which would open much more of the hypervisor to it.
	accelerator, cpu := "kvm", "host,vmx=off,svm=off"
	if s.KVM == "" {
		// The other features that are left out are slow to emulate, and no program depends on them.
		accelerator, cpu = "tcg,tb-size=256", "max,svm=off,la57=off,erms=off,fsrm=off,smap=off,pku=off,pks=off"
	}
	port := func(name string, number, fd int) []string {
		return []string{
			"-chardev", fmt.Sprintf("socket,id=%s,fd=%d", name, fd), "-device", fmt.Sprintf("virtserialport,chardev=%s,nr=%d", name, number),
		}
	}
	firmware := s.firmware()
	return slices.Concat([]string{
		s.QEMU, "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-serial", "stdio",
		"-L", firmware[0], "-L", firmware[1],
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
		"-machine", "microvm,acpi=on,rtc=on,pit=on,pic=on,memory-backend=memory",
		"-global", "virtio-mmio.force-legacy=false", // virtiofsd serves no legacy device
		"-accel", accelerator, "-cpu", cpu, "-smp", fmt.Sprint(s.Size.CPUs),
		// virtiofsd shares the memory. A page costs nothing until it is used, or after the balloon reports it free.
		"-m", fmt.Sprint(s.Size.Memory/mebibyte, "M"), "-object", fmt.Sprint("memory-backend-memfd,id=memory,share=on,size=", s.Size.Memory),
		"-device", "virtio-balloon-device,free-page-reporting=on",
		"-chardev", fmt.Sprint("socket,id=root,fd=", rootFD), "-device", "vhost-user-fs-device,chardev=root,tag=" + inside.RootTag,
		"-kernel", fmt.Sprint("/proc/self/fd/", imageFD), "-initrd", fmt.Sprint("/proc/self/fd/", initramfsFD),
		"-append", strings.Join(s.kernelArguments(modules), " "),
		"-device", "virtio-serial-device,max_ports=3",
	}, port("channel", inside.ChannelPort, channelFD), port("relay", inside.RelayPort, relayFD))
}

// needless are parts of the kernel's start that take long, for what no guest can use: the keys for signed
// modules, self-tests, tracing, and those that first read all the kernel's types for BPF.
var needless = []string{
	"load_system_certificate_list", "crypto_kdf108_init", "blake2s_mod_init", "slab_sysfs_init",
	"init_blk_tracer", "trace_eval_init", "tracer_init_tracefs", "init_kprobe_trace", "ftrace_check_for_weak_functions",
	"cubictcp_register", "bpf_rstat_kfunc_init", "bpf_key_sig_kfuncs_init", "kfunc_init", "bpf_prog_test_run_init", "bpf_tcp_ca_kfunc_init",
}

func (s settings) kernelArguments(modules []string) []string {
	arguments := []string{
		// The console shows warnings, for timerlessWarning is one.
		"console=ttyS0", "loglevel=5", "panic=-1", "oops=panic", "reboot=t", "random.trust_cpu=on", "lsm=landlock",
		"pci=off", "audit=0", "nowatchdog", "noreplace-smp", "no_timer_check", "cryptomgr.notests", "swiotlb=noforce",
		// Init wakes the others. Booting and loading modules rewrite the kernel's code, which is slow and delicate while another runs it.
		"maxcpus=1",
		"initcall_blacklist=" + strings.Join(needless, ","),
		// The balloon hands back free runs of 128 KiB, and not only whole huge pages.
		"page_reporting.page_reporting_order=5",
	}
	if s.KVM == "" {
		arguments = append(arguments,
			// Timing the counter against an emulated timer fails on a busy host.
			fmt.Sprint("tsc_early_khz=", s.ClockRate), "tsc=reliable",
			// These harden the guest against itself, at a great price here: at a new address, a program and
			// its libraries are translated anew each time that they start.
			"norandmaps", "mitigations=off", "init_on_alloc=0")
	}
	// What the kernel does not know goes to init: these variables, and all after the dashes.
	variables := []string{"LD_LIBRARY_PATH=" + libraryDir, fmt.Sprint("GOMAXPROCS=", min(s.Size.CPUs, 2)), "GOTRACEBACK=none"}
	return slices.Concat(arguments, variables, []string{"rdinit=" + inside.Program, "--"}, modules)
}

// virtiofsdArguments are for a listening socket as descriptor 3. The root never changes, so the guest may cache all of it.
func (s settings) virtiofsdArguments(mostFiles uint64) []string {
	arguments := []string{s.Virtiofsd, "--fd=3", fmt.Sprint("--rlimit-nofile=", mostFiles)}
	if !s.OldVirtiofsd {
		return append(arguments, "--shared-dir="+jail.GuestRoot, "--cache=always", "--log-level=error", "--sandbox=none", "--inode-file-handles=never")
	}
	// It insists on making a sandbox of its own, after which it would keep these capabilities.
	return append(arguments, "-o", "source="+jail.GuestRoot+",cache=always,log_level=err,sandbox=namespace",
		"-o", "modcaps=-chown:-dac_override:-fowner:-fsetid:-setgid:-setuid:-mknod:-setfcap")
}
