package vercel

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/internal/vercelapi"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/vercel/firewall"
	"github.com/triplane-run/triplane/services/executor/vercel/shell"
)

// overhead is the part of a VM's longest run that no session gets. It is for the upload before, and for collecting
// output and changes after, which Vercel drops when the VM stops.
const overhead = 5 * time.Minute

func profileOf(o Options) fleet.Profile {
	p := fleet.Profile{
		Driver: "vercel", Isolation: contract.MicroVM, Runtime: "Vercel Sandbox", OS: "linux", Arch: "amd64",
		ImageVersion: o.describeImage(), ImagePaths: slices.Clone(shell.ImagePaths),
		Machines: placement.Machines{MemoryPerCPU: vercelapi.MemoryPerVCPU, UsualCPUs: o.VCPUs},
		Capabilities: events.Capabilities{
			Features: []events.Feature{events.FeatureHostImage, events.FeatureSnapshots, events.FeatureBrokering, events.FeatureDrives},
			Missing: map[events.Feature]string{
				events.FeatureOCIImages:     "Vercel starts only images that were pushed to it: name one in the pool's config, and leave the job's image out",
				events.FeatureWritableImage: "a change to Vercel's image would be in no checkpoint: put it in the pool's image or snapshot",
				events.FeatureCommands:      "that takes Triplane's own agent, which does not run in Vercel's VMs",
				events.FeatureDenialReports: "Vercel reports no denied connections",
				sandbox.OwnGateway:          "Vercel's firewall enforces the network rules",
				sandbox.ClosedKernel:        "the VM is the boundary: within it no system call is filtered, and the image's folders can be read",
				sandbox.Metering:            "a command's peak memory is not measured, and a refused fork is not reported",
				sandbox.FlowControl:         "Vercel takes in all of a command's output, whoever reads it",
			},
			MissingRules: firewall.Lacks,
			Provider:     "Vercel",
			NetworkModes: []events.NetworkMode{events.NetworkNone, events.NetworkAllowList, events.NetworkOpen},
			Largest:      contract.Resources{CPU: float64(o.Plan.VCPUs), Memory: memoryOf(o.Plan.VCPUs)},
			LongestRun:   contract.Duration(o.Plan.LongestRun - overhead),
			Concurrency:  o.Plan.Concurrency,
			Regions:      []string{o.Region},
			Billing:      "by Vercel: for active CPU time, memory, and traffic",
			Caveats: []string{
				"Vercel holds the job's files, variables and output while it runs",
				fmt.Sprintf("if the executor dies or is cut off, commands run on for up to %s past its lease", contract.Duration(o.Grace)),
			},
		},
	}
	p.Caveats = append(p.Caveats, firewall.Caveats...)
	for _, drive := range o.Drives {
		p.ImagePaths = append(p.ImagePaths, drive.Path)
		if drive.Writable {
			p.Concurrency = 1
			p.Caveats = append(p.Caveats, fmt.Sprintf(
				"what is written to the Vercel drive %s is in no diff or checkpoint, and reaches this job's checks and the pool's later jobs", drive.Name))
		}
	}
	return p
}

func (o Options) describeImage() string {
	switch {
	case o.Snapshot != "":
		return "Vercel snapshot " + o.Snapshot
	case o.Runtime != "":
		return "Vercel runtime " + o.Runtime
	}
	return cmp.Or(o.Image, "Vercel's default image")
}
