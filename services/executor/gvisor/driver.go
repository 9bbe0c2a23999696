//go:build linux && (amd64 || arm64)

package gvisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/gvisor/warden"
	"github.com/triplane-run/triplane/services/executor/local"
	"github.com/triplane-run/triplane/services/executor/local/jail"
	"github.com/triplane-run/triplane/services/executor/local/rootfs"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// agentName is the argv[0] of a box's first process.
const agentName = "triplane-gvisor"

// Init must be among the first calls in main, and in TestMain. In a process that the driver started as a
// guest agent or a warden it does that work, and never returns.
func Init() {
	if len(os.Args) > 0 && os.Args[0] == wardenPath && os.Getpid() == 1 {
		warden.Main()
	}
	jail.Main(agentName, func(j *jail.Jail) error { return j.ServeThrough(&deputy{Guest: j.Guest}) })
}

// New returns the driver, or says what the machine lacks and how to get it.
func New(m *local.Machine, options Options) (sandbox.Driver, error) {
	program, err := options.find()
	if err != nil {
		return nil, err
	}
	said, err := m.Version(program)
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, install)
	}
	version, isRunsc := strings.CutPrefix(said, "runsc version ")
	if !isRunsc {
		return nil, fmt.Errorf("%s is not runsc, since it says %.80q: %s", program, said, install)
	}
	return m.Driver(runsc{program: program, version: version, machine: m, self: m.Self()}), nil
}

// runsc is the runtime.
type runsc struct {
	program, version string
	machine          *local.Machine
	self             func() (string, error)
}

func (r runsc) Profile(p placement.Profile) placement.Profile {
	p.Driver, p.Isolation, p.Runtime = "gvisor", contract.GVisor, "runsc "+r.version
	p.Caveats = append(p.Caveats, "the guest's TCP and UDP use the host kernel's network stack, in a namespace with no route out")
	local.Offer(&p, events.FeatureCommands, nil)
	local.Offer(&p, events.FeatureWritableImage, r.machine.Overlays())
	return p
}

// kernelMemory is what gVisor itself may take, beyond the box's limit.
const kernelMemory = 48 * contract.MiB

func (r runsc) Launch(spec sandbox.Spec, config *jail.Config) (local.Launch, error) {
	self, err := r.self()
	if err != nil {
		return local.Launch{}, err
	}
	config.Outer = r.outer(self)
	limits := spec.Resources
	limits.Memory += kernelMemory
	limits.Processes = hostThreads(limits.Processes)
	return local.Launch{Name: agentName, Limits: limits, Account: account}, nil
}

// hostThreads bounds what a command takes of the host's process ids. The warden keeps the command's own limit,
// but gVisor has threads of its own, and on the ptrace platform many for each busy process.
func hostThreads(processes int) int {
	const own, forEachCore, forEachProcess = 256, 4, 16
	ids := 1 << 15 // the kernel's default
	if setting, err := os.ReadFile("/proc/sys/kernel/pid_max"); err == nil {
		_, _ = fmt.Sscan(string(setting), &ids)
	}
	return min(own+forEachCore*runtime.NumCPU()+forEachProcess*min(processes, ids), ids/4)
}

// outer plans the root in which runsc runs.
func (r runsc) outer(self string) rootfs.Image {
	image := rootfs.Image{
		Binds: []rootfs.Bind{{Source: r.program, Target: runscPath}, {Source: self, Target: kernelRoot + wardenPath}},
		Files: map[string]string{kernelRoot + warden.Root + "/place": ""},
	}
	show := func(source, target string) {
		if source, err := filepath.EvalSymlinks(source); err == nil {
			image.Binds = append(image.Binds, rootfs.Bind{Source: source, Target: target})
		}
	}
	const helpers = "gvisor-bin" // newer releases keep parts of runsc in this folder beside it
	show(filepath.Join(filepath.Dir(r.program), helpers), filepath.Join(filepath.Dir(runscPath), helpers))
	if linkedDynamically() {
		for _, libraries := range []string{"/lib", "/lib64", "/usr/lib", "/usr/lib64"} {
			show(libraries, kernelRoot+libraries)
		}
	}
	return image
}

// linkedDynamically reports whether this program needs the host's C library, as a build with cgo does.
func linkedDynamically() bool {
	const loaderAddress = 7
	vector, _ := unix.Auxv()
	return slices.ContainsFunc(vector, func(entry [2]uintptr) bool { return entry[0] == loaderAddress && entry[1] != 0 })
}

// account adds what the host's cgroup saw. A limit that is reached there ends the kernel, and the command with it.
func account(result sandbox.Result, err error, host sandbox.Result) (sandbox.Result, error) {
	if errors.Is(err, guest.ErrKernelLost) && (host.OutOfMemory || host.OutOfProcesses) {
		result.ExitCode, err = 128+int(unix.SIGKILL), nil
	}
	result.OutOfMemory = result.OutOfMemory || host.OutOfMemory
	result.OutOfProcesses = result.OutOfProcesses || host.OutOfProcesses
	result.CPU = max(result.CPU, host.CPU)
	if host.PeakMemory > 0 {
		result.PeakMemory = host.PeakMemory
	}
	return result, err
}
