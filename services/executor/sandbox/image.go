package sandbox

import "github.com/triplane-run/triplane/pkg/events"

// Image is an OCI image for a box, with what a driver needs to get it.
type Image struct {
	events.Image
}
