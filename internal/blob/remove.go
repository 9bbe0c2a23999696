package blob

import (
	"errors"
	"os"
	"path"
	"strings"
	"time"
)

// Delete removes one named file from every copy, if it is there.
func (b Bucket) Delete(name string) error { return b.In(name).Remove() }

// Remove deletes the bucket and all that it holds, from every copy.
func (b Bucket) Remove() error {
	return errors.Join(b.each(func(_ int, p Place) error { return p.Remove(b.dir) })...)
}

// Expire deletes the files that nobody has stored or shared since a time.
func (b Bucket) Expire(before time.Time) error {
	if d, ok := b.local(); ok {
		// A folder that was just made may be about to get its first file.
		if folder, err := d.Stat(b.dir); err == nil && folder.Modified.Before(before) {
			defer os.Remove(d.path(b.dir)) // fails if anything is left in it
		}
	}
	return b.expire("", before)
}

// ExpireBlob is Expire for one blob.
func (b Bucket) ExpireBlob(digest string, before time.Time) error {
	if _, err := b.keyOf(digest); err != nil {
		return err
	}
	return b.expire(strings.TrimPrefix(digest, digestPrefix), before)
}

// DropDrafts deletes what writers who were killed before a time left in the bucket's folder.
func (b Bucket) DropDrafts(before time.Time) error {
	var errs []error
	for _, c := range b.Copies() {
		if _, ok := c.local(); ok {
			errs = append(errs, c.expire(draftPrefix, before), c.expire(scratchPrefix, before))
		}
	}
	return errors.Join(errs...)
}

// AbortUploads drops, in the bucket's whole store, the parts of large files that were begun before a time.
func (b Bucket) AbortUploads(before time.Time) error {
	return errors.Join(b.each(func(_ int, p Place) error {
		if uploader, ok := p.Backend.(Uploader); ok {
			return uploader.AbortUploads(before)
		}
		return nil
	})...)
}

func (b Bucket) expire(prefix string, before time.Time) error {
	return errors.Join(b.each(func(_ int, p Place) error {
		entries, err := p.List(b.dir, prefix)
		for _, listed := range entries {
			if !listed.Modified.Before(before) || listed.Folder && !strings.HasPrefix(listed.Name, scratchPrefix) {
				continue
			}
			// A long list is old by the time that it is worked through, and a file may have been wanted since.
			key := path.Join(b.dir, listed.Name)
			now, failure := p.Stat(key)
			if failure == nil && now.Modified.Before(before) {
				failure = p.Remove(key)
			}
			if !Lost(failure) {
				err = errors.Join(err, failure)
			}
		}
		return err
	})...)
}
