// Package images keeps the OCI images that an executor's boxes run on, unpacked.
package images

import (
	"context"
	"errors"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// Options describes a cache.
type Options struct {
	// Dir is the cache's alone, and is closed to other users.
	Dir string
	// Size bounds the cache, and Largest one image. Each is 20GiB if it is zero.
	Size, Largest contract.Size
	// UID and GID own every entry of a tree. They matter only to root: any other user owns its trees itself.
	UID, GID int
}

// Cache is safe for concurrent use.
type Cache struct{ Options }

// New returns a cache, which touches the disk only once it is used.
func New(o Options) *Cache { return &Cache{o} }

// Tree is an unpacked image. It stays, and must not be changed, until it is released.
type Tree struct {
	// Dir is the image's root.
	Dir string
	// Env is the image's ENV.
	Env map[string]string
}

// Release may be called again.
func (t *Tree) Release() {}

// Hold returns an image's tree, and first pulls it if need be.
func (c *Cache) Hold(context.Context, *sandbox.Image) (*Tree, error) { return nil, errors.ErrUnsupported }
