package drive

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/drive/prefix"
	"github.com/triplane-run/triplane/internal/kept"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/events"
)

// Registry is one tenant's drives. Any number of processes may use it at once.
type Registry struct {
	Bus    *bus.Bus
	Stores *stores.Set
	Tenant string
}

const kind = "drives"

func (r Registry) table() kept.Table[Table] {
	return kept.Table[Table]{Bus: r.Bus, Tenant: r.Tenant, Kind: kind}
}

// Read returns the table as it is now.
func (r Registry) Read(ctx context.Context) (*Table, error) {
	t, _, err := r.table().Get(ctx, kind)
	return &t, err
}

func (r Registry) change(ctx context.Context, edit func(*Table) error) (*Table, error) {
	t, err := r.table().Update(ctx, kind, func(t *Table, _ bool) error { return edit(t) })
	return &t, err
}

// files holds a bucket for each version of a drive.
func (r Registry) files(record Record) blob.Bucket {
	return r.Stores.Blobs(record.Store).Drives(r.Tenant).In(record.Drive.ID)
}

// Create adds a drive whose files go in the named blob store, if allow, which is told how many others its data
// class has, agrees. If the same drive is there already, it returns that one.
func (r Registry) Create(ctx context.Context, d events.Drive, store string, allow func(others int) error) (made events.Drive, err error) {
	_, err = r.change(ctx, func(t *Table) error {
		if old := t.Find(d.Name, d.CreatedAt); old != nil {
			if made = old.Drive; made.DriveRequest == d.DriveRequest {
				return kept.ErrUnchanged
			}
			return events.Refuse(events.Conflict, "there is a drive %s already, with other settings: remove it, or choose another name", d.Name)
		}
		t.Drives = slices.DeleteFunc(t.Drives, func(old Record) bool { return t.expired(old, d.CreatedAt) })
		others := 0
		for _, other := range t.Drives {
			if other.Drive.DataClass == d.DataClass {
				others++
			}
			if overlap(other.Drive.S3, d.S3) {
				return events.Refuse(events.Conflict, "%s overlaps %s, which backs the drive %s: the same objects would have two writers", d.S3, other.Drive.S3, other.Drive.Name)
			}
		}
		if len(t.Drives) >= MostDrives {
			return events.Refuse(events.Conflict, "a tenant has at most %d drives: remove one", MostDrives)
		}
		record := Record{Drive: d, Store: store}
		record.touch(d.CreatedAt)
		made, t.Drives = record.Drive, append(t.Drives, record)
		slices.SortFunc(t.Drives, func(a, b Record) int { return strings.Compare(a.Drive.Name, b.Drive.Name) })
		return allow(others)
	})
	return made, err
}

func overlap(a, b string) bool {
	bucketA, prefixA, errA := prefix.Parse(a)
	bucketB, prefixB, errB := prefix.Parse(b)
	return errA == nil && errB == nil && bucketA == bucketB && (strings.HasPrefix(prefixA, prefixB) || strings.HasPrefix(prefixB, prefixA))
}

// Remove deletes a drive that no job holds or waits for, if allow agrees.
func (r Registry) Remove(ctx context.Context, name string, allow func(events.Drive) error) (events.Drive, error) {
	var removed Record
	_, err := r.change(ctx, func(t *Table) error {
		found := t.Find(name, time.Now())
		if found == nil {
			return events.Refuse(events.NotFound, "there is no drive %q", name)
		}
		removed = *found
		if err := allow(removed.Drive); err != nil {
			return err
		}
		if job := t.claimant(name); job != "" {
			return events.Refuse(events.Conflict, "the job %s holds the drive %s: wait for it, or cancel it", job, name)
		}
		t.Drives = slices.DeleteFunc(t.Drives, func(d Record) bool { return d.Drive.Name == name })
		return nil
	})
	if err == nil {
		_ = r.files(removed).Remove() // or the sweep does
	}
	return removed.Drive, err
}

// Release ends the claims of some jobs, and removes the versions that they replaced. Those wait until now because
// a backup holds up cleanups, and no other phase, while it copies.
func (r Registry) Release(ctx context.Context, jobs ...string) error {
	t, err := r.change(ctx, func(t *Table) error {
		if !t.release(time.Now(), jobs...) {
			return kept.ErrUnchanged
		}
		return nil
	})
	for _, record := range t.Drives {
		if err == nil && slices.Contains(jobs, record.Drive.WrittenBy) {
			_ = dropVersionsBefore(r.files(record), record.Drive.Version) // or the sweep does
		}
	}
	return err
}

// ReleaseEnded ends the claims of those of some jobs that are past their cleanup, and reports whether there were
// any. Such a claim was made by a worker whose turn had ended meanwhile.
func (r Registry) ReleaseEnded(ctx context.Context, load kept.Loader, jobs ...string) (bool, error) {
	var ended []string
	for _, id := range jobs {
		j, err := load(ctx, events.Ref{Tenant: r.Tenant, ID: id})
		if err != nil {
			return false, err
		}
		if !j.Exists() || j.Cleanup != nil {
			ended = append(ended, id)
		}
	}
	if len(ended) == 0 {
		return false, nil
	}
	return true, r.Release(ctx, ended...)
}

// Sweep ends void claims, and removes the drives that have expired. In one store, it removes the files that no
// drive needs, once they are older than settled.
func (r Registry) Sweep(ctx context.Context, load kept.Loader, store stores.Blobs, now, settled time.Time) error {
	var expired []Record
	t, err := r.change(ctx, func(t *Table) error {
		expired = slices.DeleteFunc(slices.Clone(t.Drives), func(d Record) bool { return !t.expired(d, now) })
		if t.Drives = slices.DeleteFunc(t.Drives, func(d Record) bool { return t.expired(d, now) }); len(expired) == 0 {
			return kept.ErrUnchanged
		}
		return nil
	})
	if err != nil {
		return err
	}
	var claimants []string
	for _, c := range t.Claims {
		claimants = append(claimants, c.Job)
	}
	_, err = r.ReleaseEnded(ctx, load, claimants...)
	for _, record := range expired {
		err = errors.Join(err, r.files(record).Remove())
	}

	top := store.Drives(r.Tenant)
	ids, unlisted := top.Names("")
	for _, id := range ids {
		i := slices.IndexFunc(t.Drives, func(d Record) bool { return d.Drive.ID == id })
		if i >= 0 {
			if d := t.Drives[i].Drive; t.place(d.WrittenBy) < 0 {
				err = errors.Join(err, dropVersionsBefore(top.In(id), d.Version))
			}
			continue
		}
		// File by file, since the drive may have been created just now.
		versions, unlisted := top.In(id).Names("")
		err = errors.Join(err, unlisted)
		for _, version := range versions {
			err = errors.Join(err, top.In(id, version).Expire(settled))
		}
		err = errors.Join(err, top.In(id).Expire(settled))
	}
	return errors.Join(err, unlisted)
}
