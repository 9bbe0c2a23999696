// Package drivers opens the sandbox drivers that work on this machine, and says why the others do not.
package drivers

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gvisor"
	"github.com/triplane-run/triplane/services/executor/images"
	"github.com/triplane-run/triplane/services/executor/local"
	"github.com/triplane-run/triplane/services/executor/microvm"
	"github.com/triplane-run/triplane/services/executor/native"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// The folders of an executor's own. The journal of all its drivers is where native's was when that was the only one.
const (
	journalFolder = "native"
	imagesFolder  = "images"
)

// Site is the settings that drivers are opened with.
type Site struct {
	Data   datadir.Dir
	Config *config.Config
	// SpareLife is that of [local.Options].
	SpareLife time.Duration
}

// Set is an executor's drivers, with the weakest class first.
type Set struct {
	Present []sandbox.Driver
	Absent  []events.AbsentDriver
	// Images is the cache that they share, and is nil for a remote driver.
	Images *images.Cache

	machine *local.Machine
}

// Close removes what the drivers have prepared for jobs to come.
func (s Set) Close() {
	if s.machine != nil {
		s.machine.Close()
	}
}

// Open returns the drivers of an executor whose folder is dir: all that work, or the one that its pool names. The
// pool may be empty. It fails without that one, or on a machine that can have no sandbox at all.
func (s Site) Open(dir, pool string) (Set, error) {
	if s.Config.Pools[pool].Driver == config.VercelDriver {
		return s.openVercel(dir, pool)
	}
	machine, err := local.Open(local.Options{
		Dir: filepath.Join(dir, journalFolder), Folders: s.Config.HostImage.Folders, Hide: s.private(), SpareLife: s.SpareLife,
		Images: images.Options{Dir: filepath.Join(dir, imagesFolder), Size: s.Config.Images.Cache(), Largest: s.Config.Images.Largest()},
	})
	if err != nil {
		return Set{}, err // every driver stands on it
	}
	var (
		only    = s.Config.AllPools()[pool].Driver
		opened  = make([]sandbox.Driver, len(config.DriverNames))
		faults  = make([]error, len(config.DriverNames))
		opening sync.WaitGroup
	)
	for i, name := range config.DriverNames {
		if only != "" && only != name {
			faults[i] = fmt.Errorf("the config limits the pool %s to the %s driver", pool, only)
			continue
		}
		opening.Go(func() { opened[i], faults[i] = s.open(machine, name) })
	}
	opening.Wait()

	set := Set{Images: machine.Images, machine: machine}
	for i, name := range config.DriverNames {
		switch {
		case faults[i] == nil:
			set.Present = append(set.Present, opened[i])
		case name == only:
			return set, fmt.Errorf("the pool %s needs the %s driver: %w", pool, name, faults[i])
		default:
			set.Absent = append(set.Absent, events.AbsentDriver{Name: name, Isolation: config.ClassOf(name), Reason: faults[i].Error()})
		}
	}
	return set, nil
}

func (s Site) open(machine *local.Machine, name string) (sandbox.Driver, error) {
	switch name {
	case config.NativeDriver:
		return native.New(machine), nil
	case config.GVisorDriver:
		return gvisor.New(machine, s.gVisor())
	default:
		return microvm.New(machine, s.microVM())
	}
}

func (s Site) gVisor() gvisor.Options { return gvisor.Options{Runsc: s.Config.Drivers.GVisor.Runsc} }

func (s Site) microVM() microvm.Options {
	vm := s.Config.Drivers.MicroVM
	return microvm.Options{Kernel: s.Data.Kernel(s.Config), QEMU: vm.QEMU, Virtiofsd: vm.Virtiofsd, KVM: vm.KVM}
}

// private lists what no guest may see, even if it lies in a system folder.
func (s Site) private() []string {
	c := s.Config
	paths := append([]string{string(s.Data)}, c.Stores.Paths()...)
	if c.Path != "" {
		paths = append(paths, c.Path)
	}
	for _, credential := range c.Credentials {
		if credential.FromFile != "" {
			paths = append(paths, credential.FromFile)
		}
	}
	return append(append(paths, c.NATS.Private()...), config.DockerCredentials()...)
}

// Stamp changes when a program or a kernel that a driver would use is installed, replaced or removed.
func (s Site) Stamp() string {
	var stamp []byte
	for _, path := range s.files() {
		if info, err := os.Stat(path); err == nil {
			stamp = fmt.Appendln(stamp, path, info.Size(), info.ModTime().UnixNano())
		}
	}
	return events.BlobOf(stamp).Digest
}

func (s Site) files() []string {
	return append(gvisor.Files(s.gVisor()), microvm.Files(s.microVM())...)
}

// Littered reports whether the journal in an executor's folder lists any sandbox.
func Littered(dir string) bool {
	boxes, _ := os.ReadDir(filepath.Join(dir, journalFolder, "boxes"))
	return len(boxes) > 0
}

// Sweep removes the sandboxes that a dead executor left in its folder, whether or not their drivers still work.
func Sweep(ctx context.Context, dir string) error {
	return local.Sweep(ctx, filepath.Join(dir, journalFolder))
}
