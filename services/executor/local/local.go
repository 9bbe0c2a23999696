// Package local is what the drivers on the executor's own machine share. Each of their boxes is a jail of
// Linux namespaces under a cgroup, with the guest agent at the far end of one stream.
package local

import (
	"time"

	"github.com/triplane-run/triplane/services/executor/images"
)

// Options configures a Machine.
type Options struct {
	// Dir holds the journal. It is made if it is missing, and only this process may use it.
	Dir string
	// Folders are the host image's extra tool folders. The guest sees each at the same path, with its bin on PATH.
	Folders []string
	// Hide lists host paths that the guest must not see, even under a system folder. Dir is always hidden.
	Hide []string
	// Images describes the cache of OCI images, whose owner Open fills in. With no folder there is only the host image.
	Images images.Options
	// SpareLife is how long a jail that is started ahead of its job waits for one. With zero, none is.
	SpareLife time.Duration
}
