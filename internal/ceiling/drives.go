package ceiling

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Drives bounds the drives of a tenant's data class.
type Drives struct {
	// Read and Write are the names that may be created and mounted. Write brings Read.
	Read  Names `json:"read"`
	Write Names `json:"write"`
	// Size bounds one drive, and Count how many there are. The defaults are 1GiB and 16.
	Size  contract.Size `json:"size"`
	Count int           `json:"count"`
	// ExpireAfter is the longest that one is kept unused. The default is no bound.
	ExpireAfter contract.Duration `json:"expire_after"`
}

const (
	defaultDriveSize  = contract.GiB
	defaultDriveCount = 16
)

func (d Drives) readable() Names { return slices.Concat(d.Read, d.Write) }

func (k checker) drives(c Ceiling) {
	if c.Drives.Count < 0 {
		k.report("drives.count", "is negative", "write it like 16")
	}
	for rule, bound := range map[string]contract.Duration{"drives.expire_after": c.Drives.ExpireAfter, "setup_cache": c.SetupCache} {
		if bound != 0 && bound < contract.Duration(time.Second) {
			k.report(rule, "is less than a second", "write it like 7d")
		}
	}
}

func (j *judgement) drives() {
	for i, d := range j.terms.Execution.Drives {
		switch field := strictyaml.Index(executionField+"drives", i); {
		case !j.Drives.readable().Has(d.Name):
			j.refuse(field, "mounting the drive "+d.Name, "drives.read", only(j.Drives.readable()), "remove it")
		case d.Writes() && !j.Drives.Write.Has(d.Name):
			j.refuse(field, "writing to the drive "+d.Name, "drives.write", only(j.Drives.Write), "write mode: read")
		}
	}
}

func (j *judgement) setupCache() {
	switch asked, most := j.Job.SetupCache, j.SetupCache; {
	case asked == nil:
	case most == 0:
		j.refuse("setup_cache", "starting from another job's setup", "setup_cache", "none to be kept", "remove it")
	case asked.ExpireAfter > most:
		j.refuse("setup_cache.expire_after", asked.ExpireAfter.String(), "setup_cache", "at most "+most.String(), "ask for less")
	}
}

// JudgeDrive refuses a new drive that is above the ceiling, as Judge does a job. others counts those of its class.
func (c *Ceiling) JudgeDrive(d events.DriveRequest, others int) error {
	j := judgement{Ceiling: c}
	if !c.Drives.readable().Has(d.Name) {
		j.refuse("name", "the drive "+d.Name, "drives.read", only(c.Drives.readable()), "choose another name")
	}
	if most := cmp.Or(c.Drives.Size, defaultDriveSize); d.Size > most {
		j.refuse("size", d.Size.String(), "drives.size", "at most "+most.String(), "ask for less")
	}
	if most := cmp.Or(c.Drives.Count, defaultDriveCount); others >= most {
		j.refuse("name", "one more drive", "drives.count", fmt.Sprint("at most ", most), "remove another")
	}
	if most := c.Drives.ExpireAfter; most > 0 && d.ExpireAfter > most {
		j.refuse("expire_after", d.ExpireAfter.String(), "drives.expire_after", "at most "+most.String(), "ask for less")
	}
	if regions := Bounded(c.Regions); regions != nil && !slices.Contains(regions, d.Region) {
		j.refuse("region", "the region "+d.Region, "regions", only(regions), "use one of those")
	}
	return refusal(j.problems)
}
