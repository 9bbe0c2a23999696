package executor

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/workspace"
)

// collection takes the diff and the artifacts from checkpoints, on the trusted side.
type collection struct {
	*assignment
	order    *work.Order
	result   events.Result
	manifest events.Manifest
	// leak is the first secret that was found.
	leak error
}

// collect returns as much as it could take, even with an error: a patch that is over its limit is no
// reason to lose the artifacts.
func (a *assignment) collect(order *work.Order) (*events.Result, error) {
	a.retireBox()
	err := a.fetchBase(order)
	if err != nil {
		return nil, err
	}
	c := &collection{assignment: a, order: order}
	diffErr, artifactsErr := c.diff(), c.artifacts()
	for _, err := range []error{diffErr, artifactsErr} {
		if _, own := errors.AsType[*workspace.Failure](err); err != nil && !own {
			return nil, err
		}
	}
	if len(c.manifest.Changes)+len(c.manifest.Artifacts) > 0 {
		if c.result.Manifest, err = a.files.Write(func(w io.Writer) error { return json.NewEncoder(w).Encode(c.manifest) }); err != nil {
			return nil, err
		}
	}
	return &c.result, cmp.Or(c.leak, diffErr, artifactsErr)
}

// apply stores a layer for the checks to start from.
func (c *collection) apply(fill func(io.Writer) error) error {
	stored, err := c.layers.Write(fill)
	if stored.Size > 0 {
		c.result.Applied = append(c.result.Applied, stored)
	}
	return err
}

func (c *collection) diff() error {
	var diff workspace.Diff
	patch, err := c.files.Write(func(patch io.Writer) error {
		return c.apply(func(applied io.Writer) (err error) {
			diff, err = c.base.Diff(c.ctx, workspace.DiffInput{
				Setup: layersIn(c.layers, c.order.Setup), Shared: c.order.Shared, Steps: layersIn(c.layers, c.order.Steps),
				Patch: patch, Applied: applied, Limit: int64(c.terms.Limits.DiffSize),
			})
			return err
		})
	})
	if err != nil {
		return err
	}
	c.result.Patch = patch
	for _, change := range diff.Changes {
		change.Path, change.From = c.redactor.String(change.Path), c.redactor.String(change.From)
		c.manifest.Changes = append(c.manifest.Changes, change)
		c.result.Diff.Files++
		c.result.Diff.Added += change.Added
		c.result.Diff.Removed += change.Removed
	}
	for _, breach := range outOfScope(c.submission.Job.Scopes(), diff.Changes, c.result.Diff) {
		c.result.OutOfScope = append(c.result.OutOfScope, c.redactor.String(breach))
	}
	return c.screenPatch(diff.Changes)
}

func (c *collection) artifacts() error {
	globs := c.submission.Job.Artifacts
	if len(globs) == 0 {
		return nil
	}
	base, err := c.base.Matching(globs)
	if err != nil {
		return err
	}
	layers := slices.Insert(c.checkpoints(c.order, slices.Concat(c.order.Setup, c.order.Steps)), 0, base)
	take := func(applied io.Writer) error { return c.keepAll(layers, globs, layer.NewWriter(applied)) }
	if len(c.submission.Job.Checks) == 0 {
		return take(io.Discard)
	}
	return c.apply(take)
}

// keepAll stores the artifacts as one batch, since there may be far too many to wait for the disk after each.
func (c *collection) keepAll(layers []layer.Layer, globs []string, applied *layer.Writer) error {
	c.manifest.Artifacts = map[string]events.Blob{}
	batch, commit := c.files.Batch()
	unmatched, err := workspace.Artifacts(layers, globs, int64(c.terms.Limits.ArtifactSize), func(e layer.Entry, content io.Reader) error {
		if err := c.ctx.Err(); err != nil {
			return err
		}
		return c.keep(batch, e, content, applied)
	})
	if len(unmatched) > 0 {
		c.risk("artifact_missing", "no file matches the artifacts %s", strings.Join(unmatched, ", "))
	}
	return cmp.Or(commit(), err, applied.Close())
}

func (c *collection) keep(in blob.Bucket, e layer.Entry, content io.Reader, applied *layer.Writer) error {
	if !utf8.ValidString(e.Path) {
		c.risk("artifact_missing", "artifacts whose names are not UTF-8 are not kept, because a statement cannot name them")
		return nil
	}
	scan := c.redactor.Scanner()
	stored, err := in.Write(func(w io.Writer) error { return applied.Add(e, io.TeeReader(content, io.MultiWriter(w, scan))) })
	if err != nil {
		return err
	}
	path := strings.TrimPrefix(e.Path, sandbox.Workspace+"/")
	if redacted := c.redactor.String(path); redacted != path {
		path = fmt.Sprintf("%s.%d", redacted, len(c.manifest.Artifacts)) // two names may be redacted alike
	}
	c.manifest.Artifacts[path] = stored
	c.judgeFindings(receipt.ArtifactsDir+path, scan.Findings())
	return nil
}

func (c *collection) risk(code, format string, args ...any) {
	if risk := (events.Risk{Code: code, Message: fmt.Sprintf(format, args...)}); len(c.result.Risks) < maxRisks && !slices.Contains(c.result.Risks, risk) {
		c.result.Risks = append(c.result.Risks, risk)
	}
}
