package stores

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// receipts has an entry for each time that a job ended. That is more than once if its log was lost or was
// put back from a backup, or if its key was used again after the log expired.
func (d *Destination) receipts(job events.Ref) Ledger { return Ledger{d.Job(job), receipt.ReceiptFile} }

// AddReceipt stores a receipt after the others in a job's bucket, unless same takes the latest for another try at this
// one. It returns the name and the content of the one that counts.
func AddReceipt(archive blob.Bucket, envelope []byte, same func([]byte) (bool, error)) (name string, stored []byte, err error) {
	ledger := Ledger{archive, receipt.ReceiptFile}
	for {
		names, next, err := ledger.names()
		if err != nil {
			return "", nil, err
		}
		name, stored = ledger.name(next), envelope
		if len(names) > 0 {
			latest, err := ledger.Bucket.Named(ledger.name(next - 1))
			if err != nil {
				return "", nil, err
			}
			if ours, err := same(latest); err != nil {
				return "", nil, err
			} else if ours { // and is stored again, as the try that left it may have reached a single copy
				name, stored = ledger.name(next-1), latest
			}
		}
		if held, err := ledger.Bucket.PutNamed(name, stored); err != nil || slices.Equal(held, stored) {
			return name, stored, err
		}
	}
}

// Receipts returns all of a job's, the latest last. Where the copies differ, it takes one whose signature holds.
func (d *Destination) Receipts(job events.Ref) ([][]byte, error) {
	names, _, err := d.receipts(job).names()
	var all [][]byte
	for _, name := range names {
		versions, err := d.Job(job).Versions(name)
		if err != nil {
			return nil, err
		}
		envelope, err := d.genuine(versions)
		if err != nil {
			return nil, err
		}
		all = append(all, envelope)
	}
	return all, err
}

func (d *Destination) genuine(versions [][]byte) ([]byte, error) {
	if len(versions) > 1 {
		keys, err := d.Keys()
		if err != nil {
			return nil, err
		}
		for _, version := range versions {
			if _, err := receipt.OpenWithAny[receipt.Receipt](version, keys); err == nil {
				return version, nil
			}
		}
	}
	return versions[0], nil
}

// Receipt returns a job's latest, for a reader who has no log.
func (d *Destination) Receipt(job events.Ref) ([]byte, error) {
	all, err := d.Receipts(job)
	if len(all) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("the receipt of %s: %w", job.ID, fs.ErrNotExist))
	}
	return all[len(all)-1], nil
}

// ReceiptWith returns the receipt whose digest is in a job's log.
func (d *Destination) ReceiptWith(job events.Ref, digest string) ([]byte, error) {
	names, _, away := d.receipts(job).names()
	if len(names) == 0 {
		names = []string{receipt.ReceiptFile} // a single copy may have it, although it is too few for a list
	}
	lost := fs.ErrNotExist
	for _, name := range names {
		// Each copy is asked alone, since one that is away may have what the others have in another form.
		for _, archive := range d.Job(job).Copies() {
			switch envelope, err := archive.Named(name); {
			case err == nil && events.BlobOf(envelope).Digest == digest:
				return envelope, nil
			case err == nil:
				lost = blob.ErrCorrupt
			case !blob.Lost(err):
				away = err
			}
		}
	}
	return nil, cmp.Or(away, fmt.Errorf("the receipt of %s: %w", job.ID, lost))
}

// Ended reports whether a job of this id has had a receipt here, and a time by which it last had ended. That
// is zero if no receipt can be read.
func (d *Destination) Ended(job events.Ref) (by time.Time, ended bool, err error) {
	all, err := d.Receipts(job)
	if err != nil {
		return by, false, err
	}
	custody, err := d.Custody(job)
	by = custody.Expired()
	for _, envelope := range all {
		if last, err := receipt.Peek[receipt.Receipt](envelope); err == nil && last.Predicate.FinishedAt.After(by) {
			by = last.Predicate.FinishedAt
		}
	}
	return by, len(all) > 0 || !by.IsZero(), err
}
