package config

import "github.com/triplane-run/triplane/pkg/contract"

// NATS says where the services meet.
type NATS struct {
	// URL is for `serve`. The default is the `serve nats` of the same data directory.
	URL string `json:"url"`
	// Credential names the token for URL.
	Credential string `json:"credential"`
	// SyncInterval lets the embedded server acknowledge a message this long before it is on disk. The
	// default is never.
	SyncInterval contract.Duration `json:"sync_interval"`
}

func (c *checker) nats() {
	c.credentialName("nats.credential", c.NATS.Credential)
}
