package drive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/drive/prefix"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/kept"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Save gives each drive that a job writes what the job's finished commands left in it. Doing it twice in one turn
// does no harm. One drive's trouble does not keep the others from being saved: it is in that one's Problem if it will
// last, or if this is the last try, and is otherwise the error.
func (r Registry) Save(ctx context.Context, c *config.Config, j job.Job, lastTry bool) (all []events.SavedDrive, again error) {
	for _, d := range j.Drives() {
		if !d.Writes() || j.Saving != events.SaveEnd && d.S3 == "" {
			continue
		}
		saved := events.SavedDrive{Name: d.Name, DriveVersion: d.DriveVersion, Content: d.Content}
		if last := j.SavedDrive(d.Name); last != nil {
			saved.DriveVersion, saved.Content = last.DriveVersion, last.Content
		}
		var err error
		if d.S3 != "" && j.Outcome != nil && j.Outcome.State != events.Succeeded {
			saved.Withheld = true
		} else {
			saved, err = r.save(ctx, c, j, d, saved)
		}
		switch {
		case err == nil:
		case errors.Is(err, prefix.ErrLasting), errors.Is(err, errTooMuch), errors.Is(err, layer.ErrMalformed):
			saved.Problem = err.Error()
		case blob.Lost(err):
			saved.Problem = "the job's checkpoints are gone or damaged"
		case lastTry:
			r.Bus.Log.Error().Err(err).Str("job", j.ID).Msg("could not save a drive")
			saved.Problem = "its store could not be reached: the scheduler's log says why"
		default:
			again = errors.Join(again, err)
		}
		all = append(all, saved)
	}
	return all, again
}

// save returns last if there is no change, and with an error.
func (r Registry) save(ctx context.Context, c *config.Config, j job.Job, d events.MountedDrive, last events.SavedDrive) (events.SavedDrive, error) {
	own := r.Stores.Checkpoints(j.Ref, j.Submission.Stores)
	var checkpoints []layer.Layer
	for _, b := range j.FinishedCheckpoints() {
		checkpoints = append(checkpoints, stored(own, b))
	}
	state, touched, err := after(stored(own, d.Content), checkpoints, d.Path)
	if err != nil || !touched && last.Content == d.Content {
		return last, err
	}
	content, err := own.Write(func(w io.Writer) error { return send(w, state) })
	if err != nil || content == last.Content {
		return last, err
	}
	changed, err := compare(stored(own, last.Content), stored(own, content))
	if err != nil {
		return last, err
	}
	if changed.room > int64(d.Size) {
		return last, fmt.Errorf("%w: its files need %s, and its size is %s", errTooMuch, contract.Size(changed.room), d.Size)
	}
	saved := events.SavedDrive{
		Name: d.Name, DriveVersion: events.DriveVersion{Version: last.Version + 1, WrittenBy: j.ID, Used: changed.used},
		Content: content, Written: len(changed.written), Deleted: countFiles(changed.deleted),
	}

	t, err := r.Read(ctx)
	if err != nil {
		return last, err
	}
	record := t.Find(d.Name, time.Now())
	if !t.holds(j.ID) || record.Drive.Version > saved.Version {
		return last, errors.New("the job's turn to write the drive is over")
	}
	if d.S3 == "" {
		err = version(r.files(*record), saved.Version).Share(own, content.Digest)
	} else {
		saved.Skipped, err = writeBack(ctx, c, j, d, stored(own, content), changed)
	}
	if err == nil {
		err = r.commit(ctx, j.ID, saved)
	}
	if err != nil {
		return last, err
	}
	return saved, nil
}

func writeBack(ctx context.Context, c *config.Config, j job.Job, d events.MountedDrive, content layer.Layer, changed change) (events.LeftOut, error) {
	objects, err := open(c, j, d)
	if err != nil {
		return events.LeftOut{}, err
	}
	return objects.Write(ctx, content, changed.written, changed.deleted)
}

// commit does nothing for a worker that is late.
func (r Registry) commit(ctx context.Context, job string, saved events.SavedDrive) error {
	_, err := r.change(ctx, func(t *Table) error {
		record := t.Find(saved.Name, time.Now())
		if !t.holds(job) || record.Drive.Version >= saved.Version {
			return kept.ErrUnchanged
		}
		if record.Drive.DriveVersion = saved.DriveVersion; record.Drive.S3 == "" {
			record.Content = saved.Content
		}
		return nil
	})
	return err
}

func stored(bucket blob.Bucket, b events.Blob) layer.Layer {
	return func() (io.ReadCloser, error) { return bucket.Open(cmp.Or(b.Digest, blob.Empty.Digest)) }
}

func send(w io.Writer, l layer.Layer) error {
	r, err := l()
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = io.Copy(w, r)
	return err
}

var errTooMuch = errors.New("it would hold too much")

// Bounds on the memory that a guest's layers can make a scheduler use. A path has one part for each slash.
const (
	mostEntries = 1_000_000
	mostParts   = 10 * mostEntries
	mostBytes   = 256 << 20
)

// after returns a drive's state once a job's checkpoints are applied, and whether they have anything beneath its path.
func after(start layer.Layer, checkpoints []layer.Layer, path string) (state layer.Layer, touched bool, err error) {
	var entries, parts, bytes int
	count := func(e layer.Entry, _ io.Reader) error {
		entries, parts, bytes = entries+1, parts+strings.Count(e.Path, "/"), bytes+len(e.Path)+len(e.Target)
		if entries > mostEntries || parts > mostParts || bytes > mostBytes {
			return fmt.Errorf("%w: it has over %d files and changes, or their names are too long", errTooMuch, mostEntries)
		}
		return nil
	}
	layers := []layer.Layer{start}
	for _, checkpoint := range checkpoints {
		before, moved := entries, checkpoint.Moved(path, "/")
		if err := moved.Walk(count); err != nil {
			return nil, false, err
		}
		if entries > before {
			layers = append(layers, moved)
		}
	}
	if len(layers) == 1 {
		return start, false, nil
	}
	squashed := layer.Piped(func(w io.Writer) error { return layer.Squash(w, layers, nil) })
	// Nothing lies under a drive, so a deletion has no more to do.
	return squashed.Filter(func(e *layer.Entry) bool { return e.Kind != layer.Deleted }), true, start.Walk(count)
}
