package config

import "github.com/triplane-run/triplane/pkg/contract"

// Tenant is one team.
type Tenant struct {
	// Contracts is a folder of registered contracts that only this tenant has.
	Contracts string    `json:"contracts"`
	Limits    Limits    `json:"limits"`
	Webhooks  []Webhook `json:"webhooks"`
}

// Limits bounds what one tenant takes of the deployment.
type Limits struct {
	// RequestSize bounds a job file, and UploadSize one upload.
	RequestSize contract.Size `json:"request_size"`
	UploadSize  contract.Size `json:"upload_size"`
	Rate        Rate          `json:"rate"`
	// RunningJobs bounds the jobs that executors hold at once. Zero is no bound.
	RunningJobs int `json:"running_jobs"`
}

// Issuer is an OpenID Connect provider whose tokens are accepted.
type Issuer struct{}

// TLS is the certificate of the HTTP API.
type TLS struct {
	CertFile string `json:"cert_file"`
	KeyFile  string `json:"key_file"`
}

func (c *checker) access() {}
