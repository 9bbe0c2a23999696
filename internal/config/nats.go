package config

import (
	"path/filepath"
	"strings"

	"github.com/triplane-run/triplane/pkg/contract"
)

// NATS says where the services meet.
type NATS struct {
	// URL is for `serve`, and may list a cluster's nodes with commas. The default is the `serve nats` of the same
	// data directory.
	URL string `json:"url"`
	// Credential names the token for URL.
	Credential string `json:"credential"`
	// KeyFile, in place of a token, holds the nkey seed of a service's own user. {service} stands for its name.
	KeyFile string `json:"key_file"`
	// CAFile holds the only authorities to trust for the server, and makes TLS a must.
	CAFile string `json:"ca_file"`
	// Replicas is how many nodes keep each stream. The default is one for a new stream, and no change to others.
	Replicas int `json:"replicas"`
	// ServerConfig is the embedded server's config, in nats-server's own format.
	ServerConfig string `json:"server_config"`
	// SyncInterval lets the embedded server acknowledge a message this long before it is on disk. The
	// default is never.
	SyncInterval contract.Duration `json:"sync_interval"`
}

const servicePlaceholder = "{service}"

// KeyOf returns the key file of a service.
func (n NATS) KeyOf(service string) string {
	return strings.ReplaceAll(n.KeyFile, servicePlaceholder, service)
}

// Private lists the places that no job may see. Where `init` laid them out, they hold all of its secrets.
func (n NATS) Private() []string {
	var paths []string
	if before, _, each := strings.Cut(n.KeyFile, servicePlaceholder); each {
		keys := filepath.Dir(before)
		beside := filepath.Dir(keys)
		paths = append(paths, keys, filepath.Join(beside, "tenants"), filepath.Join(beside, "nats"))
	} else if n.KeyFile != "" {
		paths = append(paths, n.KeyFile)
	}
	if n.ServerConfig != "" {
		paths = append(paths, n.ServerConfig)
	}
	return paths
}

func (c *checker) nats() {
	n := &c.NATS
	c.credentialName("nats.credential", n.Credential)
	c.anchor("nats.key_file", &n.KeyFile)
	c.anchor("nats.ca_file", &n.CAFile)
	c.anchor("nats.server_config", &n.ServerConfig)
	if n.KeyFile != "" && n.Credential != "" {
		c.report("nats", "has both key_file and credential", "keep one")
	}
	if n.Replicas < 0 || n.Replicas > 5 {
		c.report("nats.replicas", "must be from 1 to 5", "give 3 for a cluster of three nodes")
	}
}
