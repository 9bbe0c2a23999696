package keeper

import (
	"cmp"
	"io"
	"reflect"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/kept"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// usable holds a snapshot to the job's region, and to the policy as it is now.
func (k *Keeper) usable(j job.Job, s *kept.Snapshot, resumed bool) *events.Failure {
	needs, able := placement.NeedsOf(j.Submission), false
	for name, pool := range k.Config.AllPools() {
		suits := len(needs.Lacking(pool.Tags)) == 0 && (resumed || needs.Takes(name, pool.Region))
		able = able || suits && pool.Region == s.Region && needs.AtHomeIn(pool.Region)
	}
	if !able {
		return failure(events.ReasonSnapshotRegionMismatch, "the snapshot %s belongs to the region %s, and the job %s", s.ID, s.Region, elsewhere(needs))
	}
	class := j.Spec().Input[contract.DataClassInput]
	own, its := cmp.Or(class, ceiling.NoClass), cmp.Or(s.DataClass, ceiling.NoClass)
	if forAll := its == ceiling.NoClass && !resumed && fromPool(j); own != its && !forAll {
		return failure(events.ReasonSnapshotForbidden, "the snapshot %s holds data of the class %s, and the job's is %s", s.ID, its, own)
	}
	if name := j.Spec().ContractName; resumed && name != s.Contract && k.runsOnlyRegisteredCode(j) {
		return failure(events.ReasonSnapshotForbidden,
			"the snapshot %s was not made under the contract %s, whose own steps run over no other job's files: use a new sandbox", s.ID, name)
	}
	if j.Spec().Source != nil {
		return nil // intake has judged it
	}
	switch most, err := k.Config.Ceiling(j.Tenant, class); {
	case err != nil:
		return failure(events.ReasonSnapshotForbidden, "%v", err)
	case most != nil && !most.AllowsSource(s.Source, s.Repository):
		return failure(events.ReasonSnapshotForbidden, "the snapshot %s was made from a repository that the ceiling %q does not allow", s.ID, most.Name)
	default:
		return nil
	}
}

// runsOnlyRegisteredCode reports whether the job's contract lets its submitter run nothing. Files that were left under
// other terms would undo that: they could be the scripts that its steps run. A contract that cannot be read counts as one.
func (k *Keeper) runsOnlyRegisteredCode(j job.Job) bool {
	if _, open := j.Spec().OpenStep(); open || j.Spec().ContractName == "" {
		return false
	}
	registered, err := k.Config.Contract(j.Tenant, j.Spec().ContractName)
	return err != nil || registered.Job == nil || len(registered.Job.Steps) > 0
}

func elsewhere(n placement.Needs) string {
	if n.Region != "" {
		return "to " + n.Region
	}
	return "can run in no pool there"
}

// inherit gives a job its own copies of a snapshot's files, so that the snapshot may go while the job runs.
func (k *Keeper) inherit(j job.Job, s kept.Snapshot, start *events.Start) error {
	from := kept.SnapshotFiles(k.Stores.Blobs(s.Store), j.Tenant)
	start.Snapshot = &s.Snapshot
	err := k.inheritLayers(j, s, from, start)
	if len(start.Work) > 0 || start.Resumed || !fromPool(j) {
		start.Authors = s.Authors
	}
	if start.Source != nil {
		err = cmp.Or(err, share(k.Stores.Job(j.Ref, j.Submission.Stores), from, kept.Blobs(s.Uploads)))
	}
	if blob.Lost(err) {
		return failure(events.ReasonSnapshotMissing, "a file of the snapshot %s is missing from its store, or damaged", s.ID)
	}
	return err
}

func (k *Keeper) inheritLayers(j job.Job, s kept.Snapshot, from blob.Bucket, start *events.Start) (err error) {
	to, own := k.Stores.Checkpoints(j.Ref, j.Submission.Stores), j.Spec().Source
	setup, work := kept.Blobs(s.Setup), kept.Blobs(s.Work)
	outside := func(path string) bool { return !layer.Within(path, contract.Workspace) }
	switch {
	case own != nil && !start.Resumed && fromPool(j):
		// A pool's snapshot is to its jobs what an image is.
		start.Setup, err = squash(to, openers(from, slices.Concat(setup, work)), outside)
		return err
	case s.Source == nil:
	case own == nil:
		start.Source, start.Repository, start.Base = s.Source, s.Repository, &s.Base
	case sameSource(*own, s):
		start.Base = &s.Base
	default:
		return failure(events.ReasonSnapshotSourceMismatch,
			"the snapshot %s was made from another source than the job names: leave source out to go on from its files, or use a new sandbox", s.ID)
	}

	if !start.Resumed {
		// Whoever names a snapshot chooses the tools in it, so setup and checks have those. Its workspace is still work.
		tools, err := squash(to, openers(from, work), outside)
		if err == nil {
			start.Work, err = squash(to, openers(from, work), func(path string) bool { return !outside(path) })
		}
		start.Setup = slices.Concat(setup, tools)
		return cmp.Or(err, share(to, from, setup))
	}
	start.Setup, start.Work = setup, work
	if name := j.Spec().ContractName; name != "" && name != s.Contract {
		// A registered contract's checks must not see what was prepared under other terms.
		start.Setup, start.Work = nil, slices.Concat(setup, work)
	}
	return share(to, from, slices.Concat(setup, work))
}

// sameSource reports whether a job's source is the snapshot's. A branch is, although it may have moved since.
func sameSource(own contract.Source, s kept.Snapshot) bool {
	const shortest = 7
	committed := own.Archive == "" && s.Source.Archive == "" && len(own.Commit) >= shortest
	return reflect.DeepEqual(own, *s.Source) || committed && strings.HasPrefix(s.Base.Commit, own.Commit)
}

func share(to, from blob.Bucket, files []events.Blob) error {
	for _, f := range files {
		if err := to.Share(from, f.Digest); err != nil {
			return err
		}
	}
	return nil
}

// squash stores as one layer, or as none if nothing is left, the part of some layers that keep allows.
func squash(to blob.Bucket, layers []layer.Layer, keep func(path string) bool) ([]events.Blob, error) {
	squashed, err := to.Write(func(w io.Writer) error { return layer.Squash(w, layers, keep) })
	if err != nil || squashed.Size == 0 {
		return nil, err
	}
	return []events.Blob{squashed}, nil
}

func openers(bucket blob.Bucket, stored []events.Blob) (layers []layer.Layer) {
	for _, b := range stored {
		layers = append(layers, opener(bucket, b))
	}
	return layers
}

func opener(bucket blob.Bucket, b events.Blob) layer.Layer {
	return func() (io.ReadCloser, error) { return bucket.Open(b.Digest) }
}
