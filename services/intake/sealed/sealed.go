// Package sealed reads a job's latest evidence out of its store. Its errors are refusals, wherever a caller
// should be told that evidence is absent, withheld, expired or damaged.
package sealed

import (
	"archive/tar"
	"cmp"
	"io"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// Bundle is a job's latest bundle.
type Bundle struct {
	archive blob.Bucket
	// receipt is nil until the job has ended. files maps every other name to its digest.
	receipt  []byte
	files    map[string]string
	withheld []string
}

// Open finds the bundle of a job. Evidence outlives a log, so the job may not exist: unknown is then the error if
// there is no evidence either.
func Open(d *stores.Destination, j job.Job, unknown error) (b *Bundle, err error) {
	b = &Bundle{archive: d.Job(j.Ref), files: map[string]string{}}
	switch {
	case !j.Exists() || j.Receipt != nil:
		if b.receipt, err = receiptOf(d, j); blob.Lost(err) {
			// Without its log, nothing says that the job ever had a receipt.
			return nil, cmp.Or(Expired(d, j), unknown, Damaged(receipt.ReceiptFile, err))
		} else if err != nil {
			return nil, err
		}
		if _, err := addSubjects[receipt.Receipt](b.files, b.receipt); err != nil {
			return nil, Damaged(receipt.ReceiptFile, blob.ErrCorrupt)
		}
	case j.Seal == nil:
		return nil, events.Refuse(events.Conflict, "the job is %s, and has no sealed evidence yet", j.Status().State)
	default:
		b.files[receipt.RunFile] = j.Seal.Envelope.Digest
	}
	envelope, err := b.archive.Read(b.files[receipt.RunFile])
	if blob.Lost(err) {
		return nil, cmp.Or(Expired(d, j), Damaged(receipt.RunFile, err))
	} else if err != nil {
		return nil, err
	}
	run, err := addSubjects[receipt.Run](b.files, envelope)
	b.withheld = run.Withheld
	return b, err
}

// receiptOf returns the receipt that a job's log names or, if it has no log, the latest.
func receiptOf(d *stores.Destination, j job.Job) ([]byte, error) {
	if j.Exists() {
		return d.ReceiptWith(j.Ref, j.Receipt.Digest)
	}
	return d.Receipt(j.Ref)
}

func addSubjects[P receipt.Predicate](files map[string]string, envelope []byte) (predicate P, err error) {
	statement, err := receipt.Peek[P](envelope)
	if err != nil {
		return predicate, err
	}
	for _, subject := range statement.Subject {
		files[subject.Name] = subject.Digest.String()
	}
	return statement.Predicate, nil
}

// Expired is the answer for a job whose evidence was removed after its date, and nil for any other. An expiry
// from before the job's submission was that of an earlier run.
func Expired(d *stores.Destination, j job.Job) error {
	custody, _ := d.Custody(j.Ref)
	if removed := custody.Expired(); !removed.IsZero() && (!j.Exists() || removed.After(j.Created())) {
		return events.Refuse(events.NotFound, "the job's evidence expired, and was removed on %s", removed.Format(time.DateOnly))
	}
	return nil
}

// Damaged tells a caller of a stored file that reading again would not bring back.
func Damaged(name string, err error) error {
	if blob.Lost(err) {
		return events.Refuse(events.Damaged, "the stored file %s is gone, or no longer matches its digest", name)
	}
	return err
}

// size refuses a file that the bundle does not have.
func (b *Bundle) size(name string) (int64, error) {
	switch digest, ok := b.files[name]; {
	case name == receipt.ReceiptFile && b.receipt != nil:
		return int64(len(b.receipt)), nil
	case slices.Contains(b.withheld, name):
		return 0, events.Refuse(events.Withheld, "%s holds a secret, so it is withheld; the evidence has its digest", name)
	case !ok && name == receipt.PatchFile:
		return 0, events.Refuse(events.NotFound, "the job has no patch: it was stopped, or failed, before its diff could be taken")
	case !ok:
		return 0, events.Refuse(events.NotFound, "the job's evidence has no file %s", name)
	default:
		stored, err := b.archive.Stat(digest)
		return stored.Size, Damaged(name, err)
	}
}

func (b *Bundle) copy(w io.Writer, name string) error {
	if name == receipt.ReceiptFile {
		_, err := w.Write(b.receipt)
		return err
	}
	return Damaged(name, b.archive.Send(w, b.files[name]))
}

// Read returns one file. It takes a damaged one for missing, which is fs.ErrNotExist.
func (b *Bundle) Read(name string) ([]byte, error) {
	if name == receipt.ReceiptFile && b.receipt != nil {
		return b.receipt, nil
	}
	if b.files[name] == "" {
		return nil, fs.ErrNotExist
	}
	text, err := b.archive.Read(b.files[name])
	if blob.Lost(err) {
		return nil, fs.ErrNotExist
	}
	return text, err
}

// Send writes one file, and nothing of one that is damaged.
func (b *Bundle) Send(w io.Writer, name string) error {
	if _, err := b.size(name); err != nil {
		return err
	}
	return b.archive.Rehearse(w, func(w io.Writer) error { return b.copy(w, name) })
}

// SendTar writes all the files, and nothing if any is damaged.
func (b *Bundle) SendTar(w io.Writer) error {
	return b.archive.Rehearse(w, func(w io.Writer) error { return b.writeTar(tar.NewWriter(w)) })
}

func (b *Bundle) writeTar(w *tar.Writer) error {
	names := slices.Sorted(maps.Keys(b.files))
	if b.receipt != nil {
		names = append(names, receipt.ReceiptFile)
	}
	for _, name := range names {
		size, err := b.size(name)
		if err != nil {
			return err
		}
		if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: size}); err != nil {
			return err
		}
		if err := b.copy(w, name); err != nil {
			return err
		}
	}
	return w.Close()
}
