package admit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/drive"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// drives binds the job to those that it mounts, and to their region.
func (a *admission) drives(tenant string, drives []events.Drive) {
	class := a.Job.Input[contract.DataClassInput]
	for i, m := range a.Job.Contract.Execution.Drives {
		field := strictyaml.Index(executionField+"drives", i)
		found := slices.IndexFunc(drives, func(d events.Drive) bool { return d.Name == m.Name })
		if found < 0 {
			a.refuse(field+".name", "there is no drive "+strictyaml.Quote(m.Name), "create it with `triplane drive create "+m.Name+" --size SIZE`")
			continue
		}
		if a.Drives == nil {
			a.Drives = map[string]string{}
		}
		d := drives[found]
		switch a.Drives[d.Name], a.Region = d.ID, cmp.Or(a.Region, d.Region); {
		case cmp.Or(d.DataClass, ceiling.NoClass) != cmp.Or(class, ceiling.NoClass):
			message := fmt.Sprintf("the drive %s has the data class %s, and the job has %s", d.Name, cmp.Or(d.DataClass, ceiling.NoClass), cmp.Or(class, ceiling.NoClass))
			a.refuse(field, message, "mount a drive of the job's own class")
		case d.Region != a.Region:
			a.refuse(field, fmt.Sprintf("the drive %s lies in %s, and the job runs in %s", d.Name, d.Region, a.Region), "mount only drives of one region, and name no other")
		case len(a.Within) > 0 && !slices.Contains(a.Within, d.Region):
			a.refuse(field, fmt.Sprintf("the drive %s lies in %s, where the operator's policy lets no such job run", d.Name, d.Region), "use one in "+strings.Join(a.Within, " or "))
		case d.S3 != "":
			if _, err := drive.Place(a.config, tenant, class, d.S3, m.Writes()); err != nil {
				a.refuse(field, err.Error(), "")
			}
		}
	}
}

// DriveRequest checks a request for a drive, and fills in what it leaves out. It also returns the ceiling that
// must judge it, which is nil where there is no policy.
func DriveRequest(tenant string, d events.DriveRequest, c *config.Config) (events.DriveRequest, *ceiling.Ceiling, error) {
	const smallest, largest = 64 * contract.KiB, 1024 * contract.GiB
	if err := contract.CheckDriveName(d.Name); err != nil {
		return d, nil, err
	}
	if d.DataClass == ceiling.NoClass {
		d.DataClass = "" // or else it would have a count of its own
	}
	most, err := c.Ceiling(tenant, d.DataClass)
	if err != nil {
		return d, nil, err
	}
	a := &admission{config: c}
	if d.Size < smallest || d.Size > largest {
		a.refuse("size", d.Size.String()+" is out of range", fmt.Sprintf("give from %s to %s", smallest, largest))
	}
	if d.ExpireAfter != 0 && d.ExpireAfter < contract.Duration(time.Second) {
		a.refuse("expire_after", "is less than a second", "write it like 30d")
	}
	if d.DataClass != "" && contract.CheckDriveName(d.DataClass) != nil {
		a.refuse("data_class", "is not a plain name", "write it like confidential")
	}
	regions := c.Regions()
	if most != nil {
		d.ExpireAfter = cmp.Or(d.ExpireAfter, most.Drives.ExpireAfter)
		if allowed := ceiling.Bounded(most.Regions); allowed != nil {
			regions = slices.DeleteFunc(regions, func(region string) bool { return !slices.Contains(allowed, region) })
		}
	}
	switch {
	case d.Region != "":
		d.Region = a.region("region", d.Region)
	case len(regions) == 1:
		d.Region = regions[0]
	default:
		a.refuse("region", "is missing, and a drive lies in one", "give one of: "+strings.Join(regions, ", "))
	}
	if d.S3 != "" {
		if _, err := drive.Place(c, tenant, d.DataClass, d.S3, false); err != nil {
			a.refuse("s3", err.Error(), "")
		}
		d.S3 = strings.TrimSuffix(d.S3, "/")
	}
	return d, most, a.problems.Err()
}
