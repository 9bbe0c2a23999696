// Package config reads the operator's config file. None is needed on a laptop.
package config

import (
	"fmt"
	"path/filepath"

	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/internal/textfile"
	"github.com/triplane-run/triplane/pkg/events"
)

// Config is the operator's config. Its zero value is a laptop's. A relative path in the file is relative
// to the file, and is absolute here.
type Config struct {
	// Contracts is a folder of registered contracts, each named after its file.
	Contracts    string                `json:"contracts"`
	Gateway      Gateway               `json:"gateway"`
	Credentials  map[string]Credential `json:"credentials"`
	Repositories map[string]Repository `json:"repositories"`
	HostImage    HostImage             `json:"host_image"`
	Images       Images                `json:"images"`
	Drivers      Drivers               `json:"drivers"`
	Actions      map[string]Action     `json:"actions"`
	// Redact lists patterns of customer data to keep out of logs and evidence.
	Redact []Pattern `json:"redact" written:"bound"`
	NATS   NATS      `json:"nats"`

	// Tenants are the teams that share the deployment. With none there is one, and its caller is the operator.
	Tenants   map[string]Tenant `json:"tenants"`
	OIDC      []Issuer          `json:"oidc"`
	Operator  Operator          `json:"operator"`
	TLS       TLS               `json:"tls"`
	Dashboard Dashboard         `json:"dashboard"`
	Policy    Policy            `json:"policy" written:"bound"`
	Pools     map[string]Pool   `json:"pools"`
	// Dependencies gives the region of each thing that a contract may ask to run near.
	Dependencies map[string]string `json:"dependencies"`
	Stores       Stores            `json:"stores"`
	History      History           `json:"history"`
	Telemetry    Telemetry         `json:"telemetry"`

	// Path is the file, and Version its digest, which evidence records as the policy version.
	Path    string `json:"-"`
	Version string `json:"-"`
	// Warnings lists what was read as it stands, and may have been meant in another way.
	Warnings strictyaml.Problems `json:"-"`
}

// Repository is a git source that the operator vouches for.
type Repository struct {
	URL string `json:"url"`
	// Credential is used to fetch it, and should allow no more.
	Credential string `json:"credential"`
}

// HostImage extends the default image.
type HostImage struct {
	// Folders appear read-only at the same path, with their bin on PATH.
	Folders []string `json:"folders"`
}

// Load reads a config file, or gives the default for an empty path. A fault in the file is contract.Problems.
func Load(path string) (*Config, error) {
	if path == "" {
		return &Config{Version: "default"}, nil
	}
	data, err := textfile.Head(path, strictyaml.MaxFileSize+1)
	if err != nil {
		return nil, fmt.Errorf("read the config: %w", err)
	}
	c := &Config{Version: events.BlobOf(data).Digest}
	if c.Path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	positions, problems := strictyaml.Decode(path, data, c)
	if len(problems) == 0 {
		problems = c.check(&positions)
	}
	c.Warnings = positions.Warnings()
	return c, positions.Refusal(problems).Err()
}
