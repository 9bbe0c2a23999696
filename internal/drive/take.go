package drive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/drive/prefix"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/kept"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Claim puts a job in the queue for its drives, unless it is there. It says what the job waits for, which is
// nothing once it holds them all. An *events.Failure ends the job.
func (r Registry) Claim(ctx context.Context, load kept.Loader, j job.Job) (waitsFor string, err error) {
	mounts := j.Contract().Execution.Drives
	t, err := r.change(ctx, func(t *Table) error {
		if t.place(j.ID) >= 0 || len(t.Claims) >= mostClaims {
			return kept.ErrUnchanged
		}
		for _, m := range mounts {
			if found := t.Find(m.Name, time.Now()); found == nil || found.Drive.ID != j.Submission.Drives[m.Name] {
				return unavailable("the drive %s was removed, or has expired, since the job was accepted", m.Name)
			}
		}
		t.Claims = append(t.Claims, claimOf(j.ID, mounts))
		return nil
	})
	if err != nil {
		return "", err
	}
	place := t.place(j.ID)
	if place < 0 {
		return fmt.Sprintf("%d other jobs hold or wait for drives", mostClaims), nil
	}
	other, drive := t.obstacle(place)
	if other == "" {
		return "", nil
	}
	if ended, err := r.ReleaseEnded(ctx, load, other); err != nil {
		return "", err
	} else if ended {
		return r.Claim(ctx, load, j)
	}
	return fmt.Sprintf("the job %s is ahead for the drive %s", other, drive), nil
}

func unavailable(format string, args ...any) error {
	return &events.Failure{Reason: events.ReasonDriveUnavailable, Message: fmt.Sprintf(format, args...)}
}

// Mount puts the files of the drives that a job holds among its checkpoints. An *events.Failure ends the job. A
// store that is away is one too, once it has been tried for patience.
func (r Registry) Mount(ctx context.Context, c *config.Config, j job.Job, patience time.Duration) ([]events.MountedDrive, error) {
	t, err := r.Read(ctx)
	if err != nil {
		return nil, err
	}
	if !t.holds(j.ID) {
		return nil, errors.New("the job does not hold its drives")
	}
	var mounted []events.MountedDrive
	for _, m := range j.Contract().Execution.Drives {
		record := *t.Find(m.Name, time.Now())
		d, err := r.mount(ctx, c, j, m, record)
		trying := min(time.Since(j.Updated()), time.Since(record.Drive.LastUsed))
		switch {
		case err == nil:
			mounted = append(mounted, d)
		case errors.Is(err, prefix.ErrLasting):
			return nil, unavailable("the drive %s cannot be mounted: %v", m.Name, err)
		case blob.Lost(err):
			return nil, unavailable("the files of the drive %s are gone or damaged: restore them, or remove the drive", m.Name)
		case ctx.Err() == nil && trying > patience:
			r.Bus.Log.Error().Err(err).Str("job", j.ID).Msg("could not read a drive")
			return nil, unavailable("the drive %s could not be read: the scheduler's log says why", m.Name)
		default:
			return nil, err
		}
	}
	return mounted, nil
}

func (r Registry) mount(ctx context.Context, c *config.Config, j job.Job, m contract.Drive, record Record) (events.MountedDrive, error) {
	d := events.MountedDrive{Drive: m, DriveVersion: record.Drive.DriveVersion, Size: record.Drive.Size, S3: record.Drive.S3, Content: record.Content}
	own := r.Stores.Checkpoints(j.Ref, j.Submission.Stores)
	if d.S3 == "" {
		if d.Content.Size == 0 {
			return d, nil
		}
		if err := own.Share(version(r.files(record), d.Version), d.Content.Digest); err != nil {
			return d, err
		}
		return d, own.Verify(d.Content.Digest)
	}
	objects, err := open(c, j, d)
	if err != nil {
		return d, err
	}
	d.Content, err = own.Write(func(w io.Writer) (err error) {
		d.Used, d.Skipped, err = objects.Read(ctx, w, d.Size)
		return err
	})
	return d, err
}

// open judges by the config as it is now, so that a place which the operator withdraws is reached no more.
func open(c *config.Config, j job.Job, d events.MountedDrive) (*prefix.Prefix, error) {
	place, err := Place(c, j.Tenant, j.Spec().Input[contract.DataClassInput], d.S3, d.Writes())
	if err != nil {
		return nil, prefix.Lasting(err)
	}
	return prefix.Open(c, place, d.S3)
}

func version(files blob.Bucket, n int) blob.Bucket { return files.In(strconv.Itoa(n)) }

// dropVersionsBefore is safe however late it comes, since versions only rise, and each job has its own copy.
func dropVersionsBefore(files blob.Bucket, current int) error {
	names, err := files.Names("")
	for _, name := range slices.DeleteFunc(names, func(name string) bool { n, _ := strconv.Atoi(name); return n >= current }) {
		err = errors.Join(err, files.Delete(name))
	}
	return err
}
