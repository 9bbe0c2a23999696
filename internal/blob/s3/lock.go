package s3

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/triplane-run/triplane/internal/config"
)

// What S3 answers of a bucket, or of an object, that has no lock.
var unlocked = []string{"ObjectLockConfigurationNotFoundError", "NoSuchObjectLockConfiguration", "NoSuchObjectLegalHold", minio.NotImplemented}

func unlessUnlocked(err error) error {
	if slices.Contains(unlocked, code(err)) {
		return nil
	}
	return err
}

// locks reports whether objects are to be locked. A refusal to say is an error, and never a no.
func (s *Store) locks() (bool, error) {
	if s.lock == config.NoLock {
		return false, nil
	}
	if known := s.lockable.Load(); known != nil {
		return *known, nil
	}
	var state string
	err := s.call("", func(ctx context.Context) (err error) {
		state, _, _, _, err = s.client.GetObjectLockConfig(ctx, s.at.Bucket)
		if err = unlessUnlocked(err); err == nil && state != "Enabled" && s.lock != "" {
			return errors.New("the destination demands object lock, which the bucket does not have")
		}
		return err
	})
	if err != nil {
		return false, err
	}
	s.lockable.Store(new(state == "Enabled"))
	return state == "Enabled", nil
}

func (s *Store) eachLockable(dir string, visit func(context.Context, minio.ObjectInfo) error) error {
	if locks, err := s.locks(); !locks {
		return err
	}
	return s.eachVersion(dir, func(ctx context.Context, o minio.ObjectInfo) error {
		if o.IsDeleteMarker {
			return nil
		}
		return visit(ctx, o)
	})
}

// Retain implements blob.Locker.
func (s *Store) Retain(dir string, until time.Time) error {
	if !until.After(time.Now()) {
		_, err := s.locks()
		return err
	}
	until = until.Add(time.Second - 1).Truncate(time.Second) // S3 counts in seconds
	mode := minio.Compliance
	if s.lock == config.Governance {
		mode = minio.Governance
	}
	return s.eachLockable(dir, func(ctx context.Context, o minio.ObjectInfo) error {
		if already, err := s.retainedUntil(ctx, o); err != nil || !already.Before(until) {
			return err
		}
		return s.client.PutObjectRetention(ctx, s.at.Bucket, o.Key,
			minio.PutObjectRetentionOptions{Mode: &mode, RetainUntilDate: &until, VersionID: o.VersionID})
	})
}

func (s *Store) retainedUntil(ctx context.Context, o minio.ObjectInfo) (time.Time, error) {
	_, until, err := s.client.GetObjectRetention(ctx, s.at.Bucket, o.Key, o.VersionID)
	if until == nil {
		return time.Time{}, unlessUnlocked(err)
	}
	return *until, nil
}

// Hold implements blob.Locker.
func (s *Store) Hold(dir string, on bool) error {
	status := minio.LegalHoldDisabled
	if on {
		status = minio.LegalHoldEnabled
	}
	return s.eachLockable(dir, func(ctx context.Context, o minio.ObjectInfo) error {
		return s.client.PutObjectLegalHold(ctx, s.at.Bucket, o.Key, minio.PutObjectLegalHoldOptions{Status: &status, VersionID: o.VersionID})
	})
}

// Locked implements blob.Locker.
func (s *Store) Locked(dir string) (bool, error) {
	var locked atomic.Bool
	err := s.eachLockable(dir, func(ctx context.Context, o minio.ObjectInfo) error {
		until, err := s.retainedUntil(ctx, o)
		if err != nil {
			return err
		}
		hold, err := s.client.GetObjectLegalHold(ctx, s.at.Bucket, o.Key, minio.GetObjectLegalHoldOptions{VersionID: o.VersionID})
		if until.After(time.Now()) || hold != nil && *hold == minio.LegalHoldEnabled {
			locked.Store(true)
		}
		return unlessUnlocked(err)
	})
	return locked.Load(), err
}
