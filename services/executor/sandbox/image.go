package sandbox

import (
	"context"
	"io"

	"github.com/triplane-run/triplane/pkg/events"
)

// Image is an OCI image for a box, with what a driver needs to get it. Where the image itself is at fault,
// the error from Create wraps an *events.Failure.
type Image struct {
	events.Image
	// Tenant is who asks. What was cached for another is of no use to it, until Source has shown the same content.
	Tenant string
	Source ImageSource
	// Progress, if it is set, hears how a pull goes. It must not block, and is not called for a cached image.
	Progress func(events.Pull)
}

// ImageSource gives the parts of an image by digest. Nothing that it gives is trusted. Its errors are
// fs.ErrNotExist or fs.ErrPermission where asking again would not help.
type ImageSource interface {
	// Manifest opens a manifest, or an index of them.
	Manifest(ctx context.Context, digest string) (io.ReadCloser, error)
	// Blob opens a config or a layer.
	Blob(ctx context.Context, digest string) (io.ReadCloser, error)
}
