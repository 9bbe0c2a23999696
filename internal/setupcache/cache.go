// Package setupcache keeps what jobs' setups left, for later jobs of the tenant that would run the same one.
//
// Each result is a bucket of the blob store that is written once, and whose name says all that is needed to
// find it and to expire it. So there is no record to race for, and a result that is lost is only a miss.
package setupcache

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

// Most is how many results a tenant has in one store. The oldest make way at the next Prune.
const Most = 100

// listName is the file that lists a result's layers, one for each command. It is written last.
const listName = "layers.json"

type result struct {
	events.CacheHit
	until time.Time
}

func (r result) name() string {
	return fmt.Sprintf("%s.%d.%d.%s", hex(r.Key), r.Made.UnixMilli(), r.until.UnixMilli(), r.Job)
}

func hex(key string) string { return strings.TrimPrefix(key, "sha256:") }

// list returns the results whose keys start with a prefix, newest first.
func list(top blob.Bucket, prefix string) ([]result, error) {
	names, err := top.Names(prefix)
	var results []result
	for _, name := range names {
		var r result
		var made, until int64
		if _, err := fmt.Sscan(strings.ReplaceAll(name, ".", " "), &r.Key, &made, &until, &r.Job); err == nil {
			r.Key, r.Made, r.until = "sha256:"+r.Key, time.UnixMilli(made).UTC(), time.UnixMilli(until)
			results = append(results, r)
		}
	}
	slices.SortStableFunc(results, func(a, b result) int { return b.Made.Compare(a.Made) })
	return results, err
}

// Answer serves the executor that holds a job.
func Answer(files *stores.Set, j job.Job, source string, now time.Time) (work.SetupAnswer, error) {
	if !j.Exists() || j.Spec().SetupCache == nil || j.Attempt == nil || j.Outcome != nil {
		return work.SetupAnswer{}, nil
	}
	store := files.Blobs(j.Submission.Stores.Blobs)
	if j.Step >= len(j.Spec().Setup) {
		return work.SetupAnswer{}, keep(store, j)
	}
	return find(store, j, source, now)
}

// finished returns the tries of the setup commands that succeeded, in order.
func finished(j job.Job) []*events.Run {
	return slices.DeleteFunc(slices.Clone(j.Runs), func(r *events.Run) bool { return r.Stage != events.StageSetup || r.Failure != nil })
}

// find gives a job the layer of the command that it is at, but only over the layers that lay under that one.
func find(store stores.Blobs, j job.Job, source string, now time.Time) (work.SetupAnswer, error) {
	top, earlier := store.Setups(j.Tenant), finished(j)
	results, err := list(top, hex(Key(j, j.Attempt, source)))
	for _, r := range results {
		other := func(run *events.Run) bool { return run.Hit() == nil || run.Hit().Job != r.Job }
		if !now.Before(r.until) || now.Sub(r.Made) >= time.Duration(j.Submission.SetupExpiry) || slices.ContainsFunc(earlier, other) {
			continue
		}
		bucket := top.In(r.name())
		text, failure := bucket.Named(listName)
		if blob.Lost(failure) {
			continue // it is still being written
		}
		var layers []events.Blob
		if failure == nil && (json.Unmarshal(text, &layers) != nil || len(layers) != len(j.Spec().Setup)) {
			failure = fmt.Errorf("%s %w", listName, blob.ErrCorrupt)
		}
		if failure == nil {
			failure = give(store.Checkpoints(j.Ref), bucket, layers[j.Step])
		}
		if failure == nil {
			return work.SetupAnswer{Hit: &r.CacheHit, Checkpoint: layers[j.Step]}, nil
		}
		if blob.Lost(failure) {
			failure = errors.Join(failure, bucket.Remove())
		}
		err = errors.Join(err, failure)
	}
	return work.SetupAnswer{}, err
}

// give reads the layer first: one that is damaged would fail every job until it expired.
func give(to, from blob.Bucket, layer events.Blob) error {
	if err := from.Verify(layer.Digest); err != nil {
		return err
	}
	return to.Share(from, layer.Digest)
}

// keep stores a finished setup, if each command ran, under the same key, and left nothing of its own job.
func keep(store stores.Blobs, j job.Job) error {
	runs := finished(j)
	attempts := map[int]*events.Attempt{}
	for _, t := range j.Tenures() {
		attempts[t.Attempt.Epoch] = t.Attempt
	}
	var keys []string
	var layers []events.Blob
	for _, run := range runs {
		if c := run.Cache; c == nil || c.Hit != nil || c.Unfit != "" || attempts[run.Epoch] == nil {
			return nil
		}
		keys, layers = append(keys, Key(j, attempts[run.Epoch], run.Cache.Files)), append(layers, run.Checkpoint)
	}
	if len(runs) != len(j.Spec().Setup) || len(slices.Compact(keys)) != 1 {
		return nil
	}
	made := j.Log[slices.IndexFunc(j.Log, func(e *events.Entry) bool { return e.Run == runs[len(runs)-1] })].Time
	r := result{events.CacheHit{Key: keys[0], Job: j.ID, Made: made}, made.Add(time.Duration(j.Submission.SetupExpiry))}
	bucket := store.Setups(j.Tenant).In(r.name())
	for _, layer := range layers {
		if err := bucket.Share(store.Checkpoints(j.Ref), layer.Digest); err != nil {
			return err
		}
	}
	text, err := json.Marshal(layers)
	if err == nil {
		_, err = bucket.PutNamed(listName, text)
	}
	return err
}

// Prune removes a tenant's results that have expired, and the oldest of those over Most. A job that started
// from one has its own copy.
func Prune(store stores.Blobs, tenant string, now time.Time) error {
	top := store.Setups(tenant)
	results, err := list(top, "")
	kept := 0
	for _, r := range results {
		if now.Before(r.until) && kept < Most {
			kept++
			continue
		}
		err = errors.Join(err, top.Delete(r.name()))
	}
	return err
}
