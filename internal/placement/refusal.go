package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

const (
	plane          = "agent_compute_contract.execution_plane."
	isolationField = plane + "isolation"
)

// uses gives, for each feature, the field that asks for it and what a driver that has it does.
var uses = map[events.Feature]struct{ field, ability string }{
	events.FeatureHostImage:     {plane + "image", "run the host image"},
	events.FeatureOCIImages:     {plane + "image", "run OCI images"},
	events.FeatureCommands:      {plane + "commands", "hold a job to a list of commands"},
	events.FeatureSnapshots:     {"steps", "keep a sandbox's files for a later command"},
	events.FeatureDenialReports: {"agent_compute_contract.evidence_plane.required", "report denied network attempts"},
	events.FeatureDrives:        {plane + "drives", "mount drives"},
	events.FeatureBrokering:     {plane + "authority", "add credentials outside the sandbox"},
}

// ruleUses is the same for each kind of network rule.
var ruleUses = map[events.RuleKind]struct{ field, ability string }{
	events.RulePorts:          {"network.allow", "hold a rule to its ports"},
	events.RuleRangeRequests:  {"network.allow", "hold a range to methods or paths"},
	events.RuleCarveOut:       {"network.deny", "deny a part of what is allowed"},
	events.RulePatterns:       {"network", "match the paths of a rule or a credential"},
	events.RuleCredentialRate: {"authority", "hold a credential to its rate"},
	events.RuleCredentialHost: {"authority", "send a credential to an address or a port"},
}

// Unenforceable lists what a job asks that this driver cannot hold it to, on an executor in some region.
func (p Profile) Unenforceable(t Terms, region string) contract.Problems {
	j := judge{Profile: p}
	if !p.Isolation.AtLeast(t.Isolation) {
		j.refuse(isolationField, "", "%s is not available: the %s driver gives %s", t.Isolation, p.Driver, p.Isolation)
	}
	for _, feature := range t.Features {
		if use, known := uses[feature]; !p.Has(feature) {
			if !known { // from the ticket of a later release
				use.field, use.ability = plane, "offer "+string(feature)
			}
			j.refuse(use.field, "", "the %s driver cannot %s%s", p.Driver, use.ability, p.because(feature))
		}
	}
	for _, mode := range t.NetworkModes {
		if !slices.Contains(p.NetworkModes, mode) {
			j.refuse(plane+"network", "", "the %s driver has no network mode %s", p.Driver, mode)
		}
	}
	j.rules(t)
	if !t.runsOn(p.Platform()) {
		j.refuse(plane+"image", "use an image that is built for "+p.Platform(),
			"the image is for %s, and the %s driver runs %s", strings.Join(t.Platforms, ", "), p.Driver, p.Platform())
	}
	if longest := time.Duration(p.LongestRun); longest > 0 && time.Duration(t.SessionTimeoutSeconds)*time.Second > longest {
		j.refuse(plane+"session_timeout_seconds", fmt.Sprintf("ask for at most %d", longest/time.Second),
			"is %d, and a sandbox of the %s driver lives at most %s", t.SessionTimeoutSeconds, p.Driver, p.LongestRun)
	}
	if len(p.Regions) > 0 && !slices.Contains(p.Regions, region) {
		j.refuse(plane+"region", "have the operator give its pool one of those regions",
			"the %s driver makes sandboxes in %s, and its pool is in %s", p.Driver, strings.Join(p.Regions, ", "), region)
	}
	capped(&j, "cpu", t.Resources.CPU, p.Largest.CPU)
	capped(&j, "memory", t.Resources.Memory, p.Largest.Memory)
	capped(&j, "disk", t.Resources.Disk, p.Largest.Disk)
	capped(&j, "processes", t.Resources.Processes, p.Largest.Processes)
	j.machine(t)
	j.writable(t)
	slices.SortStableFunc(j.problems, func(a, b contract.Problem) int { return strings.Compare(a.Field, b.Field) })
	return j.problems
}

func (p Profile) because(lacking events.Feature) string {
	if reason := p.Missing[lacking]; reason != "" {
		return ": " + reason
	}
	return ""
}

type judge struct {
	Profile
	problems contract.Problems
}

func (j *judge) refuse(field, fix, format string, args ...any) {
	j.problems.Add(contract.Problem{Field: field, Message: fmt.Sprintf(format, args...), Fix: fix})
}

func (j *judge) rules(t Terms) {
	for _, kind := range t.Rules {
		if reason := j.MissingRules[kind]; reason != "" {
			use := ruleUses[kind]
			j.refuse(plane+use.field, "", "the %s driver cannot %s: %s", j.Driver, cmp.Or(use.ability, "enforce "+string(kind)), reason)
		}
	}
}

func capped[T cmp.Ordered](j *judge, resource string, asked, largest T) {
	var none T
	switch field := plane + "resources." + resource; {
	case asked == none:
	case j.Gaps[resource] != "":
		j.refuse(field, "", "cannot be enforced here: %s", j.Gaps[resource])
	case largest != none && asked > largest:
		j.refuse(field, fmt.Sprintf("ask for at most %v", largest), "is %v, and the %s driver gives a sandbox at most %v", asked, j.Driver, largest)
	}
}

// writable judges the paths that may be the image's. Which folders an OCI image has shows only once it is
// unpacked, so those are left to the driver.
func (j *judge) writable(t Terms) {
	const elsewhere = "write under /workspace, /tmp or a new folder"
	oci := slices.Contains(t.Features, events.FeatureOCIImages)
	for i, path := range t.Filesystem.Write {
		inImage := func(dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }
		switch field := fmt.Sprintf("%sfilesystem.write[%d]", plane, i); {
		case !oci && (path == "/" || slices.ContainsFunc(j.ImagePaths, inImage)):
			j.refuse(field, elsewhere, "%s cannot be written: the host image is read-only", path)
		case path == "/" && !j.Has(events.FeatureWritableImage):
			j.refuse(field, elsewhere, "the %s driver cannot make an image writable%s", j.Driver, j.because(events.FeatureWritableImage))
		}
	}
}

// Refusal says why no driver of these executors can hold a job to its terms, and is empty if one can. It is
// the refusal of the driver that comes closest: one of the job's class before any other, and then the one
// with the least amiss.
func Refusal(t Terms, executors ...Executor) contract.Problems {
	type miss struct {
		problems contract.Problems
		// short counts the classes by which the driver is too weak.
		short int
	}
	var (
		misses []miss
		absent []events.AbsentDriver
	)
	for _, e := range executors {
		absent = append(absent, e.Absent...)
		for _, p := range e.Drivers {
			problems := p.Unenforceable(t, e.Region)
			if len(problems) == 0 {
				return nil
			}
			misses = append(misses, miss{problems, max(0, rank(t.Isolation)-rank(p.Isolation))})
		}
	}
	if len(misses) == 0 {
		return contract.Problems{{Field: isolationField, Message: "no driver is available", Fix: howToGet(t.Isolation, absent)}}
	}
	closest := slices.MinFunc(misses, func(a, b miss) int {
		return cmp.Or(cmp.Compare(a.short, b.short), cmp.Compare(len(a.problems), len(b.problems)))
	}).problems
	for i := range closest {
		if closest[i].Field == isolationField {
			closest[i].Fix = howToGet(t.Isolation, absent)
		}
	}
	return closest
}

func rank(class contract.Isolation) int {
	return slices.Index([]contract.Isolation{contract.Namespace, contract.GVisor, contract.MicroVM}, class)
}

// howToGet says why the weakest driver that has a class is not there.
func howToGet(class contract.Isolation, absent []events.AbsentDriver) string {
	if absent = only(absent, func(d events.AbsentDriver) bool { return d.Isolation.AtLeast(class) }); len(absent) == 0 {
		return ""
	}
	d := slices.MinFunc(absent, func(a, b events.AbsentDriver) int { return cmp.Compare(rank(a.Isolation), rank(b.Isolation)) })
	return fmt.Sprintf("the executor started without the %s driver: %s", d.Name, d.Reason)
}
