package sandbox

import (
	"github.com/triplane-run/triplane/internal/oci"
	"github.com/triplane-run/triplane/pkg/events"
)

// Image is an OCI image for a box, with what a driver needs to get it. Where the image itself is at fault,
// the error from Create wraps an *events.Failure.
type Image struct {
	events.Image
	// Tenant is who asks for it.
	Tenant string
	// Source is read only if the image is not cached. Nothing that it gives is trusted.
	Source oci.Source
}
