package vercel

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/internal/vercelapi"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/vercel/shell"
)

// Options describe a pool's sandboxes.
type Options struct {
	Client *vercelapi.Client
	// Dir is where the journal is kept.
	Dir  string
	Plan vercelapi.Plan
	// Region is iad1 if empty. Vercel tries FailoverRegions in order when that has no room.
	Region          string
	FailoverRegions []string
	// At most one of these is set. With none, a sandbox has Vercel's default image.
	Image, Runtime, Snapshot string
	// VCPUs is for a job that states neither cpu nor memory. The default is 2.
	VCPUs  int
	Drives []Drive

	// Grace is how long a VM lets commands run past the lease of an executor that it does not hear from. It is also
	// about the longest spell without the API that a command outlives. The default is a minute and a half, since Vercel
	// counts requests by the minute.
	Grace time.Duration
	// Reserve is how far ahead a VM's own timeout is kept, and so the most that is billed after its executor's death.
	// The default is five minutes.
	Reserve time.Duration
}

// Drive is one of Vercel's own, which every sandbox of the pool mounts. It is in no checkpoint.
type Drive struct {
	Name, Path string
	// Writable admits one sandbox at a time. The drive is made if there is none.
	Writable bool
}

func (d Drive) mount() vercelapi.Mount {
	if d.Writable {
		return vercelapi.Mount{Drive: d.Name, Mode: vercelapi.ReadWrite}
	}
	return vercelapi.Mount{Drive: d.Name, Mode: vercelapi.ReadOnly}
}

func (o Options) withDefaults() Options {
	o.Region, o.VCPUs = cmp.Or(o.Region, "iad1"), cmp.Or(o.VCPUs, 2)
	o.Grace, o.Reserve = cmp.Or(o.Grace, 90*time.Second), cmp.Or(o.Reserve, 5*time.Minute)
	return o
}

func (o Options) check() error {
	switch {
	case o.Client == nil || o.Dir == "" || o.Plan.VCPUs == 0:
		return errors.New("the vercel driver needs a client, a plan and a folder for its journal")
	case o.Image != "" && o.Runtime != "", o.Snapshot != "" && o.Image+o.Runtime != "":
		return errors.New("a Vercel sandbox starts from one of an image, a runtime and a snapshot")
	case !isMachine(float64(o.VCPUs), memoryOf(o.VCPUs)) || o.VCPUs > o.Plan.VCPUs:
		return fmt.Errorf("a Vercel sandbox has 1 or an even number of vCPUs, up to %d on this plan, and not %d", o.Plan.VCPUs, o.VCPUs)
	case len(o.FailoverRegions) > 0 && !o.Plan.Failover:
		return errors.New("failover regions need a paid plan of Vercel's")
	case slices.Contains(o.FailoverRegions, o.Region):
		return fmt.Errorf("%s is the pool's own region, so it cannot be one to fail over to", o.Region)
	case len(o.Drives) > vercelapi.MostDrives:
		return fmt.Errorf("a Vercel sandbox mounts at most %d drives", vercelapi.MostDrives)
	}
	// What lies in the job's own folders belongs in its checkpoints.
	taken := append([]string{sandbox.Workspace, "/tmp", "/run", "/root", "/boot"}, shell.ImagePaths...)
	taken = slices.DeleteFunc(taken, func(p string) bool { return p == "/opt" || p == "/vercel" })
	for _, drive := range o.Drives {
		if !path.IsAbs(drive.Path) || path.Clean(drive.Path) != drive.Path {
			return fmt.Errorf("the path %q of the Vercel drive %s must be absolute and clean", drive.Path, drive.Name)
		}
		for _, other := range taken {
			if layer.Within(drive.Path, other) || layer.Within(other, drive.Path) {
				return fmt.Errorf("the Vercel drive %s at %s overlaps %s: choose a path such as /data", drive.Name, drive.Path, other)
			}
		}
		taken = append(taken, drive.Path)
	}
	return nil
}

func (o Options) shares() (shares []shell.Share) {
	for _, drive := range o.Drives {
		shares = append(shares, shell.Share{Path: drive.Path, Writable: drive.Writable})
	}
	return shares
}

// life is the timeout for a VM of some age.
func (o Options) life(age time.Duration) time.Duration { return min(age+o.Reserve, o.Plan.LongestRun) }

func memoryOf(vcpus int) contract.Size { return contract.Size(vcpus) * vercelapi.MemoryPerVCPU }

func isMachine(cpu float64, memory contract.Size) bool {
	n := int(cpu)
	return float64(n) == cpu && (n == 1 || n > 0 && n%2 == 0) && memory == memoryOf(n)
}
