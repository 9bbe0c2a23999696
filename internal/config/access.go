package config

import (
	"fmt"

	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// maxRunningJobs keeps the list of a tenant's running jobs within one message.
const maxRunningJobs = 10_000

// Tenant is one team.
type Tenant struct {
	// Contracts is a folder of registered contracts that only this tenant has.
	Contracts string    `json:"contracts"`
	Limits    Limits    `json:"limits"`
	Webhooks  []Webhook `json:"webhooks"`
}

// Limits bounds what one tenant takes of the deployment.
type Limits struct {
	// RequestSize bounds a job file or a request about a job, and UploadSize one upload.
	RequestSize contract.Size `json:"request_size"`
	UploadSize  contract.Size `json:"upload_size"`
	// Rate bounds the requests that need each of submit, review and admin, and ReadRate those that only read.
	Rate     Rate `json:"rate"`
	ReadRate Rate `json:"read_rate"`
	// RunningJobs bounds the jobs that executors hold at once. Zero is no bound.
	RunningJobs int `json:"running_jobs"`
	// Sandboxes bounds the persistent sandboxes that are in use or can be resumed. The default is 10,000.
	Sandboxes int `json:"sandboxes"`
	// SnapshotSize bounds the files of all their snapshots together. Zero is no bound.
	SnapshotSize contract.Size `json:"snapshot_size"`
}

// RateOf returns the bound on requests that need a role.
func (l Limits) RateOf(role events.Role) Rate {
	if role == events.RoleRead {
		return l.ReadRate
	}
	return l.Rate
}

// Operator says how whoever runs the deployment is known over HTTP.
type Operator struct {
	// Credential names their token, in place of the one in each intake's data directory.
	Credential string `json:"credential"`
}

// TLS is the certificate of the HTTP API.
type TLS struct {
	CertFile string `json:"cert_file"`
	KeyFile  string `json:"key_file"`
	// BehindProxy lets the API listen beyond loopback without one, since something in front ends TLS.
	BehindProxy bool `json:"behind_proxy"`
}

// HasTenant reports whether a tenant exists. The default one always does, since it has the jobs from before there
// were others.
func (c *Config) HasTenant(name string) bool {
	_, listed := c.Tenants[name]
	return listed || name == events.DefaultTenant
}

// TenantNames lists every tenant, in order.
func (c *Config) TenantNames() []string {
	return namesOf(c.Tenants, events.DefaultTenant)
}

func (c *checker) access() {
	for name, tenant := range c.Tenants {
		c.Tenants[name] = c.tenant(strictyaml.Key("tenants", name), name, tenant)
	}
	for i := range c.OIDC {
		c.issuer(i)
	}

	c.keptCredential("operator.credential", c.Operator.Credential, "the operator")
	c.dashboard()
	c.anchor("tls.cert_file", &c.TLS.CertFile)
	c.anchor("tls.key_file", &c.TLS.KeyFile)
	if (c.TLS.CertFile == "") != (c.TLS.KeyFile == "") {
		c.report("tls", "has only half of a certificate", "give both cert_file and key_file")
	}
}

func (c *checker) tenant(field, name string, t Tenant) Tenant {
	c.plainName(field, name)
	c.folder(field+".contracts", &t.Contracts)
	if t.Limits.RequestSize > contract.MaxFileSize {
		c.report(field+".limits.request_size", "is more than any request can hold", "give at most "+contract.Size(contract.MaxFileSize).String())
	}
	if t.Limits.Sandboxes < 0 {
		c.report(field+".limits.sandboxes", "is negative", "for the default, leave it out")
	}
	if t.Limits.RunningJobs > maxRunningJobs {
		c.report(field+".limits.running_jobs", fmt.Sprintf("must be at most %d", maxRunningJobs), "for no limit, leave it out")
	}
	if t.Limits.RunningJobs < 0 {
		c.report(field+".limits.running_jobs", "is negative", "for no bound, leave it out")
	}
	return t
}

// plainName holds a name to the form of a tenant's.
func (c *checker) plainName(field, name string) {
	if !events.ValidTenant(name) {
		c.report(field, strictyaml.Quote(name)+" cannot be a name", "use up to 40 lower-case letters, digits, - and _, and start with a letter or a digit")
	}
}
