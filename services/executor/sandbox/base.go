package sandbox

import (
	"context"
	"os"

	"github.com/triplane-run/triplane/internal/layer"
)

// Base marks one of a Spec's layers as shared by many boxes. A driver on the executor's machine may unpack it once,
// and show it to each box in place of a copy. Any other treats it like the rest.
type Base struct {
	// Index is its place in Layers. It holds Workspace and nothing else, and no layer before it has anything there
	// outside a Mount.
	Index  int
	Extent Extent
	// Folder returns a folder that fill has filled, now or for an earlier box that asked for the same variant.
	// It must not be changed afterwards, and lasts as long as the box.
	Folder func(ctx context.Context, variant string, fill func(dir string) error) (string, error)
}

// Extent is what a layer takes once it is unpacked.
type Extent struct {
	// Bytes counts whole pages, as a tmpfs does.
	Bytes, Entries int64
	// LongestFolder is the length of the longest path of a folder.
	LongestFolder int
}

// Add counts an entry.
func (x *Extent) Add(e layer.Entry) {
	page := int64(os.Getpagesize())
	x.Bytes += (e.Size + page - 1) / page * page
	x.Entries++
	if e.Kind == layer.Dir {
		x.LongestFolder = max(x.LongestFolder, len(e.Path))
	}
}
