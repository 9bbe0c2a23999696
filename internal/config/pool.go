package config

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/lazy"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// The one pool of a config that names none.
const (
	DefaultPool = "default"
	LocalRegion = "local"
)

// NearPrefix makes a contract's region the name of a dependency.
const NearPrefix = "near_"

const (
	defaultDownAfter = 15 * time.Second
	// A lease is stored for a minute, so a silence that long could not be measured.
	minDownAfter, maxDownAfter = 2 * time.Second, 45 * time.Second
)

// Pool is a set of executors that are alike.
type Pool struct {
	Region string `json:"region"`
	// Tags are what a contract's requires may ask for.
	Tags []string `json:"tags"`
	// Driver is the only one that makes the pool's sandboxes. By default an executor has all that work on its machine.
	Driver string `json:"driver"`
	Vercel Vercel `json:"vercel"`
	// DownAfter is how long all of the pool's executors must be silent before its region can count as
	// down. The default is 15 seconds.
	DownAfter contract.Duration `json:"down_after"`
	// Snapshot is the id of one from which jobs start. It is for one tenant's, and written TENANT/ID for any but the default.
	Snapshot string `json:"snapshot"`
	// Rates price the pool's time. Without them its jobs have no cost.
	Rates *events.Rates `json:"rates"`
}

// Silence is DownAfter, or its default.
func (p Pool) Silence() time.Duration { return cmp.Or(time.Duration(p.DownAfter), defaultDownAfter) }

// SnapshotOf returns the id of the snapshot from which a tenant's jobs start, if there is one.
func (p Pool) SnapshotOf(tenant string) string {
	if owner, id := p.snapshot(); owner == tenant {
		return id
	}
	return ""
}

func (p Pool) snapshot() (tenant, id string) {
	if tenant, id, named := strings.Cut(p.Snapshot, "/"); named {
		return tenant, id
	}
	return events.DefaultTenant, p.Snapshot
}

// AllPools returns the pools by name. There is always at least one.
func (c *Config) AllPools() map[string]Pool {
	if len(c.Pools) == 0 {
		return map[string]Pool{DefaultPool: {Region: LocalRegion}}
	}
	return c.Pools
}

// Regions lists the regions that have a pool, in order.
func (c *Config) Regions() []string {
	var regions []string
	for _, pool := range c.AllPools() {
		regions = append(regions, pool.Region)
	}
	slices.Sort(regions)
	return slices.Compact(regions)
}

// PoolName checks the pool that an executor was asked to join. It need not be named if there is only one,
// or one is the default.
func (c *Config) PoolName(asked string) (string, error) {
	names := slices.Sorted(maps.Keys(c.AllPools()))
	switch name := cmp.Or(asked, DefaultPool); {
	case slices.Contains(names, name):
		return name, nil
	case asked != "":
		return "", events.Refuse(events.Invalid, "the config has no pool named %q: %s", asked, strictyaml.Suggest(asked, names))
	case len(names) > 1:
		return "", events.Refuse(events.Invalid, "the config has several pools (%s): name the executor's with --pool or TRIPLANE_POOL", strings.Join(names, ", "))
	default:
		return names[0], nil
	}
}

// A name or a tag of another form could not be written in a contract.
var (
	placeForm    = lazy.Regexp(`^\w[\w.-]{0,62}$`)
	tagForm      = lazy.Regexp(`^\w[\w.:/=+-]{0,62}$`)
	currencyForm = lazy.Regexp(`^\w{1,16}$`)
)

func (c *checker) pools() {
	var currency string
	for _, name := range slices.Sorted(maps.Keys(c.Pools)) {
		field, pool := strictyaml.Key("pools", name), c.Pools[name]
		c.placeName(field, name)
		c.pool(field, pool)
		c.vercel(field, pool)
		if tenant, id := pool.snapshot(); pool.Snapshot != "" && (!contract.ValidSnapshotID(id) || !slices.Contains(c.TenantNames(), tenant)) {
			c.report(field+".snapshot", strictyaml.Quote(pool.Snapshot)+" is no snapshot of a tenant", "write an id from `triplane snapshot ls`, as TENANT/ID for any tenant but the default")
		}
		if pool.Rates != nil {
			currency = cmp.Or(currency, pool.Rates.Currency)
			c.poolRates(field+".rates", *pool.Rates, currency)
		}
	}
	for name, region := range c.Dependencies {
		field := strictyaml.Key("dependencies", name)
		c.placeName(field, name)
		// With no pools there is nothing to misspell, and intake refuses the jobs that ask for such a region.
		if len(c.Pools) == 0 {
			c.placeName(field, region)
		} else if !slices.Contains(c.Regions(), region) {
			c.report(field, "no pool is in the region "+strictyaml.Quote(region), strictyaml.Suggest(region, c.Regions()))
		}
	}
}

func (c *checker) placeName(field, name string) {
	if !placeForm().MatchString(name) {
		c.report(field, strictyaml.Quote(name)+" is not a valid name", "use up to 63 letters, digits and - _ . and start with a letter or a digit")
	}
}

func (c *checker) pool(field string, pool Pool) {
	switch {
	case pool.Region == "":
		c.report(field+".region", "is missing", "say where the pool's executors are, such as eu-west")
	case strings.HasPrefix(pool.Region, NearPrefix):
		c.report(field+".region", "cannot start with "+NearPrefix+", by which a contract names a dependency", "rename the region")
	default:
		c.placeName(field+".region", pool.Region)
	}
	for i, tag := range pool.Tags {
		if !tagForm().MatchString(tag) {
			c.report(fmt.Sprintf("%s.tags[%d]", field, i), strictyaml.Quote(tag)+" is not a valid tag", "use up to 63 letters, digits and - _ . : / = + and start with a letter or a digit")
		}
	}
	if known := append(slices.Clip(DriverNames), VercelDriver); pool.Driver != "" && !slices.Contains(known, pool.Driver) {
		c.report(field+".driver", "this release has no driver named "+strictyaml.Quote(pool.Driver), strictyaml.Suggest(pool.Driver, known))
	}
	if pool.Silence() < minDownAfter || pool.Silence() > maxDownAfter {
		c.report(field+".down_after", fmt.Sprintf("must be from %s to %s", contract.Duration(minDownAfter), contract.Duration(maxDownAfter)), "")
	}
}

func (c *checker) poolRates(field string, rates events.Rates, currency string) {
	switch {
	case !currencyForm().MatchString(rates.Currency):
		c.report(field+".currency", "must be one short word", "write it like EUR")
	case rates.Currency != currency:
		c.report(field+".currency", "another pool's is "+currency+", and a job's cost adds up its time in all pools", "use one currency")
	}
	for name, rate := range map[string]float64{"sandbox_hour": rates.SandboxHour, "cpu_hour": rates.CPUHour, "gib_hour": rates.GiBHour} {
		if math.IsNaN(rate) || rate < 0 || rate > 1e12 {
			c.report(field+"."+name, "must be a number from 0 to 1e12", "")
		}
	}
}
