package config

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/lazy"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/internal/vercelapi"
	"github.com/triplane-run/triplane/pkg/contract"
)

// Vercel is the settings of a pool whose driver is vercel. The pool's region is one of Vercel's.
type Vercel struct {
	// Credential names the token. Without it, Team or Project, each is looked for as vercelapi's Complete says.
	Credential string `json:"credential"`
	Team       string `json:"team"`
	Project    string `json:"project"`
	BaseURL    string `json:"base_url"`
	// Plan is hobby, pro or enterprise. The default is hobby.
	Plan string `json:"plan"`
	// At most one of Image, Runtime and Snapshot is set. With none, a VM has Vercel's default image.
	Image    string `json:"image"`
	Runtime  string `json:"runtime"`
	Snapshot string `json:"snapshot"`
	// VCPUs is the size for a job that states none. The default is 2.
	VCPUs int `json:"vcpus"`
	// FailoverRegions are tried by Vercel, in order, for a job whose contract and policy let it run there.
	FailoverRegions []string `json:"failover_regions"`
	// Drives are Vercel's own, and are mounted in every sandbox of the pool.
	Drives []VercelDrive `json:"drives"`
}

// VercelDrive is a drive at Vercel. Every job of the pool, of whatever tenant, sees the same files.
type VercelDrive struct {
	Name     string `json:"name"`
	Path     string `json:"path"`
	Writable bool   `json:"writable"`
}

// DefaultVercelPlan has the limits that every team meets.
const DefaultVercelPlan = "hobby"

// Limits are those of the plan.
func (v Vercel) Limits() vercelapi.Plan { return vercelapi.Plans[cmp.Or(v.Plan, DefaultVercelPlan)] }

// VercelPools names the pools that have the vercel driver, in order.
func (c *Config) VercelPools() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Pools)), func(name string) bool { return c.Pools[name].Driver != VercelDriver })
}

// VercelAccount finds a pool's token, team and project. It asks Vercel nothing.
func (c *Config) VercelAccount(pool string) (vercelapi.Account, error) {
	v, field := c.Pools[pool].Vercel, strictyaml.Key("pools", pool)+".vercel."
	token, err := c.Secret(v.Credential)
	if err != nil {
		return vercelapi.Account{}, err
	}
	account := vercelapi.Account{
		BaseURL: v.BaseURL, Token: vercelapi.Setting{Value: token, From: "the credential " + v.Credential},
		Team: vercelapi.Setting{Value: v.Team, From: field + "team"}, Project: vercelapi.Setting{Value: v.Project, From: field + "project"},
		Renew: func() string {
			token, _ := c.Secret(v.Credential) // if it is gone, the refusal stands
			return token
		},
	}
	return account.Complete(os.Getenv, filepath.Dir(c.Path))
}

var vercelNameForm = lazy.Regexp(`^[\w-]{1,128}$`)

func (c *checker) vercel(poolField string, pool Pool) {
	v, field := pool.Vercel, poolField+".vercel"
	if pool.Driver != VercelDriver {
		if !reflect.ValueOf(v).IsZero() {
			c.report(field, "has no effect in a pool of another driver", "set driver: vercel, or remove it")
		}
		return
	}
	c.keptCredential(field+".credential", v.Credential, "the pool") // a job that had it could undo its own sandbox's rules
	if v.BaseURL != "" && !private(v.BaseURL) {
		c.report(field+".base_url", "must be an https URL with no user or query, since secrets are sent to it", "http is only for this machine's loopback")
	}
	if len(slices.DeleteFunc([]string{v.Image, v.Runtime, v.Snapshot}, func(s string) bool { return s == "" })) > 1 {
		c.report(field, "has more than one of image, runtime and snapshot", "keep one")
	}
	switch plan := v.Limits(); {
	case plan.VCPUs == 0:
		c.report(field+".plan", "Vercel has no plan named "+strictyaml.Quote(v.Plan), strictyaml.Suggest(v.Plan, slices.Sorted(maps.Keys(vercelapi.Plans))))
	case v.VCPUs < 0 || v.VCPUs > plan.VCPUs || v.VCPUs > 1 && v.VCPUs%2 != 0:
		c.report(field+".vcpus", fmt.Sprintf("must be 1, or an even number up to the plan's %d", plan.VCPUs), "if the team has a larger plan, set plan")
	case len(v.FailoverRegions) > 0 && !plan.Failover:
		c.report(field+".failover_regions", "needs a paid plan", "if the team has one, set plan")
	}
	c.vercelRegions(poolField, pool)
	c.vercelDrives(field+".drives", v.Drives)
}

// private reports whether what is sent to a URL is hidden from the network.
func private(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.User == nil && !strings.ContainsAny(address, "?#") && Protected(u)
}

func (c *checker) vercelRegions(field string, pool Pool) {
	regions := append([]string{pool.Region}, pool.Vercel.FailoverRegions...)
	for i, region := range regions {
		at := field + ".region"
		if i > 0 {
			at = strictyaml.Index(field+".vercel.failover_regions", i-1)
		}
		switch {
		case i == 0 && region == "": // reported as missing
		case !slices.Contains(vercelapi.Regions, region):
			c.report(at, "Vercel has no region named "+strictyaml.Quote(region), "use one of "+strings.Join(vercelapi.Regions, ", "))
		case slices.Index(regions, region) < i:
			c.report(at, region+" is the pool's own region, or is listed twice", "remove it")
		}
	}
}

func (c *checker) vercelDrives(field string, drives []VercelDrive) {
	if len(drives) > vercelapi.MostDrives {
		c.report(field, fmt.Sprintf("has more than the %d that a sandbox can mount", vercelapi.MostDrives), "")
	}
	taken := []string{contract.Workspace, "/tmp", "/triplane"}
	for i, d := range drives {
		at := strictyaml.Index(field, i)
		if !vercelNameForm().MatchString(d.Name) || slices.ContainsFunc(drives[:i], func(other VercelDrive) bool { return other.Name == d.Name }) {
			c.report(at+".name", strictyaml.Quote(d.Name)+" is not a valid name, or is listed twice", "use letters, digits, - and _")
		}
		overlaps := func(other string) bool {
			return strings.HasPrefix(d.Path+"/", other+"/") || strings.HasPrefix(other, d.Path+"/")
		}
		if !path.IsAbs(d.Path) || path.Clean(d.Path) != d.Path || d.Path == "/" || slices.ContainsFunc(taken, overlaps) {
			c.report(at+".path", "must be a clean absolute path, apart from "+strings.Join(taken, ", "), "write it like /data")
		}
		taken = append(taken, d.Path)
	}
}
