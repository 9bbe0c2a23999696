// Package imagestest makes images in memory, for tests that need no registry.
package imagestest

import (
	"testing"

	"github.com/triplane-run/triplane/internal/oci/ocitest"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// New returns an image for this machine. Each of env is NAME=value, and each layer is a plain tar file.
// Its Source is an *ocitest.Store.
func New(t testing.TB, env []string, layers ...[]byte) *sandbox.Image {
	t.Helper()
	store := &ocitest.Store{}
	return &sandbox.Image{
		Image:  events.Image{Reference: "registry.test/image:latest", Digest: store.Image(env, layers...), Platforms: []string{ocitest.Platform}},
		Tenant: events.DefaultTenant, Source: store,
	}
}
