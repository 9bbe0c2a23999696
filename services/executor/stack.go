package executor

import (
	"fmt"
	"io"
	"slices"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/workspace"
)

// stack returns the base and the checkpoints over it.
func (a *assignment) stack(order *work.Order) ([]layer.Layer, error) {
	if err := a.fetchBase(order); err != nil {
		return nil, err
	}
	layers, base := a.checkpoints(order, slices.Concat(order.Setup, order.Steps)), a.base.Layer
	if a.cacheable(order) {
		base = a.part
	}
	if base != nil {
		layers = slices.Insert(layers, 0, base)
	}
	return layers, nil
}

// sharedBase marks the first layer of the stack, if that is the whole of a base that later jobs may use too.
func (a *assignment) sharedBase(order *work.Order, index int) *sandbox.Base {
	if a.cacheable(order) || !a.keepsBase() {
		return nil
	}
	return a.base.Shared(index)
}

// keepsBase is false for a folder, which is seldom sent twice unchanged, and may hold private files.
func (a *assignment) keepsBase() bool {
	source := a.submission.Job.Source
	return source == nil || source.Archive == ""
}

// layersIn opens nothing yet: a layer is fetched each time that it is read.
func layersIn(bucket blob.Bucket, stored []events.Blob) []layer.Layer {
	var layers []layer.Layer
	for _, b := range stored {
		layers = append(layers, func() (io.ReadCloser, error) { return bucket.Open(b.Digest) })
	}
	return layers
}

func (a *assignment) fetchBase(order *work.Order) (err error) {
	if a.base != nil {
		return nil
	}
	origin := workspace.Origin{Open: a.files.Open, MaxSize: int64(a.resources.Disk)}
	if source := a.submission.Job.Source; source != nil {
		origin.Source, origin.Route = *source, a.Config.Gateway.Route(source.Git)
		origin.Route.NoRedirects = a.submission.Ceiling != nil && a.submission.Repository == "" // the policy judged this URL, and no other
		if source.Git != "" && order.Base != nil {
			origin.Source.Commit = order.Base.Commit // the branch may have moved since the first attempt
		}
	}
	if name := a.submission.Repository; name != "" {
		// The credential goes only to the URL that this executor's own config gives it.
		repository := a.Config.Repositories[name]
		if repository.URL != origin.Source.Git {
			return fmt.Errorf("this executor's config does not list the repository %s as the job has it", name)
		}
		origin.Trusted = true
		if origin.Secret, err = a.Config.GitSecret(repository.Credential); err != nil {
			return err
		}
	}
	a.base, err = a.bases.Base(a.ctx, a.job.Tenant, origin)
	return err
}

// mounts returns the job's drives, and the layers that fill them as the job found them. Its checkpoints
// go over those, so a check, which gets none of a step's, sees a drive as setup left it.
func (a *assignment) mounts(order *work.Order) (mounts []sandbox.Mount, layers []layer.Layer) {
	for _, d := range order.Drives {
		mounts = append(mounts, sandbox.Mount{Path: d.Path, Size: int64(d.Size), Writable: d.Writes()})
		if d.Content.Size > 0 {
			layers = append(layers, layersIn(a.layers, []events.Blob{d.Content})[0].Moved("/", d.Path))
		}
	}
	return mounts, layers
}

// checkpoints opens layers of an order. What a snapshot has where this job mounts a drive stays hidden under it.
func (a *assignment) checkpoints(order *work.Order, stored []events.Blob) []layer.Layer {
	layers, drives := layersIn(a.layers, stored), a.terms.DrivePaths()
	for i, b := range stored {
		if slices.Contains(order.UnderDrives, b) {
			layers[i] = layers[i].Filter(func(e *layer.Entry) bool { return !layer.WithinAny(e.Path, drives) })
		}
	}
	return layers
}
