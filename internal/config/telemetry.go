package config

import (
	"net/url"

	"github.com/triplane-run/triplane/internal/strictyaml"
)

// Telemetry says where traces go.
type Telemetry struct {
	// Endpoint is the URL of a collector that takes OTLP over HTTP. With no path, /v1/traces is added.
	Endpoint string `json:"endpoint"`
	// Credential is sent in its header.
	Credential string `json:"credential"`
	CAFile     string `json:"ca_file"`
	// Sample is the share of jobs that are traced. The default is all of them.
	Sample *float64 `json:"sample"`
}

func (c *checker) telemetry() {
	t := &c.Telemetry
	if *t == (Telemetry{}) {
		return
	}
	c.anchor("telemetry.ca_file", &t.CAFile)
	c.credentialName("telemetry.credential", t.Credential)
	if u, err := url.Parse(t.Endpoint); err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
		c.report("telemetry.endpoint", strictyaml.Quote(t.Endpoint)+" is not an http or https URL without a password", "write it like http://collector:4318")
	}
	if t.Sample != nil && !(*t.Sample >= 0 && *t.Sample <= 1) {
		c.report("telemetry.sample", "must be from 0 to 1", "write 0.1 to trace one job in ten")
	}
}
