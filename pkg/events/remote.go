package events

// RemoteSandbox is a provider's word on a sandbox that it ran.
type RemoteSandbox struct {
	// Provider is who ran it. Sandbox and VM are its names for it.
	Provider string `json:"provider"`
	Sandbox  string `json:"sandbox"`
	VM       string `json:"vm"`
	// Region is where it really ran.
	Region string `json:"region"`
	// Image is pinned by digest, unless it names a runtime. Snapshot is the provider's, if it started from one.
	Image    string `json:"image,omitempty"`
	Snapshot string `json:"snapshot,omitempty"`
	// Drives are the provider's own that were mounted, each written NAME:PATH:MODE.
	Drives []string `json:"drives,omitempty"`
	// Credentials names those whose secrets the provider was given, to add to requests.
	Credentials []string `json:"credentials,omitempty"`
}
