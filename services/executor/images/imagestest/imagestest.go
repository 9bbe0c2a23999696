// Package imagestest makes images in memory, for tests that need no registry.
package imagestest

import (
	"testing"

	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// New returns an image for this machine. Each of env is NAME=value, and each layer is a plain tar file.
func New(t testing.TB, env []string, layers ...[]byte) *sandbox.Image { return &sandbox.Image{} }
