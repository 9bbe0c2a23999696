package executor

import (
	"slices"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// mounts returns the job's drives, and the layers that fill them as the job found them. Its checkpoints
// go over those, so a check, which gets none of a step's, sees a drive as setup left it.
func (a *assignment) mounts(order *work.Order) (mounts []sandbox.Mount, layers []layer.Layer) {
	for _, d := range order.Drives {
		mounts = append(mounts, sandbox.Mount{Path: d.Path, Size: int64(d.Size), Writable: d.Writes()})
		if d.Content.Size > 0 {
			layers = append(layers, open(a.layers, []events.Blob{d.Content})[0].Moved("/", d.Path))
		}
	}
	return mounts, layers
}

// checkpoints opens layers of an order. What a snapshot has where this job mounts a drive stays hidden under it.
func (a *assignment) checkpoints(order *work.Order, stored []events.Blob) []layer.Layer {
	layers, drives := open(a.layers, stored), a.terms.DrivePaths()
	for i, b := range stored {
		if slices.Contains(order.UnderDrives, b) {
			layers[i] = layers[i].Filter(func(e *layer.Entry) bool { return !layer.WithinAny(e.Path, drives) })
		}
	}
	return layers
}
