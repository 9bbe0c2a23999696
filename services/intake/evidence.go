package intake

import (
	"archive/tar"
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

func (s *Service) evidenceRoutes() []Route {
	return append([]Route{
		{
			Pattern: "GET /v1/key", Need: Read, Summary: "Get the public key that verifies new evidence",
			Query:  map[string]Parameter{"all": takes[bool]("With true, every key that has signed evidence, the current one first.")},
			Answer: Content{Media: "application/x-pem-file"}, serve: s.key,
		},
		{Pattern: "GET /v1/jobs/{id}/evidence", Need: Read, Summary: "Get a job's evidence bundle", Answer: Content{Media: "application/x-tar"}, serve: s.bundle},
		{Pattern: "GET /v1/jobs/{id}/evidence/{file...}", Need: Read, Summary: "Get one file of the bundle", Answer: octets, serve: s.file},
	}, slices.Concat(s.summaryRoutes(), s.holdRoutes())...)
}

func (s *Service) key(w http.ResponseWriter, r *http.Request) error {
	// A key that was rotated is otherwise published only with the next seal. If nobody answers, nobody signs.
	ctx, cancel := context.WithTimeout(r.Context(), 3*time.Second)
	defer cancel()
	_, _ = bus.Call[struct{}](ctx, s.bus, stores.KeySubject, struct{}{})

	keys, err := s.Stores.Keys()
	if err != nil {
		return err
	}
	if len(keys) == 0 {
		return events.Refuse(events.NotFound, "there is no key yet: the evidence service makes it when it first starts")
	}
	if r.URL.Query().Get("all") != "true" {
		keys = keys[:1]
	}
	w.Header().Set("Content-Type", "application/x-pem-file")
	_, err = w.Write(keys.PEM())
	return err
}

// locate finds the destination of the job that a request names. Evidence outlives the job's log, so the job
// that comes with it may not exist.
func (s *Service) locate(r *http.Request) (*stores.Destination, job.Job, error) {
	j, unknown := s.job(r)
	if unknown == nil {
		return s.Stores.Destination(j.Submission.Stores.Evidence), j, nil
	}
	j = job.Job{Ref: events.Ref{Tenant: callerOf(r).Tenant, ID: r.PathValue("id")}}
	if !events.ValidID(j.ID) {
		return nil, j, unknown
	}
	d, err := s.Stores.Find(j.Ref)
	if d == nil {
		return nil, j, cmp.Or(err, unknown)
	}
	return d, j, nil
}

// expired is the answer for a job whose evidence was removed after its date, and nil for any other. An expiry
// from before the job's submission was that of an earlier run.
func expired(d *stores.Destination, j job.Job) error {
	custody, _ := d.Custody(j.Ref)
	if removed := custody.Expired(); !removed.IsZero() && (!j.Exists() || removed.After(j.Created())) {
		return events.Refuse(events.NotFound, "the job's evidence expired, and was removed on %s", removed.Format(time.DateOnly))
	}
	return nil
}

// receiptOf returns the receipt that a job's log names or, if it has no log, the latest.
func receiptOf(d *stores.Destination, j job.Job) ([]byte, error) {
	if j.Exists() {
		return d.ReceiptWith(j.Ref, j.Receipt.Digest)
	}
	return d.Receipt(j.Ref)
}

// sealed is a job's latest bundle.
type sealed struct {
	archive blob.Bucket
	// receipt is nil until the job has ended. files maps every other name to its digest.
	receipt  []byte
	files    map[string]string
	withheld []string
}

func (s *Service) sealed(r *http.Request) (*sealed, error) {
	d, j, err := s.locate(r)
	if err != nil {
		return nil, err
	}
	return s.sealedIn(d, j, r)
}

func (s *Service) sealedIn(d *stores.Destination, j job.Job, r *http.Request) (b *sealed, err error) {
	b = &sealed{archive: d.Job(j.Ref), files: map[string]string{}}
	switch {
	case !j.Exists() || j.Receipt != nil:
		if b.receipt, err = receiptOf(d, j); blob.Lost(err) {
			_, unknown := s.job(r) // without its log, nothing says that the job ever had a receipt
			return nil, cmp.Or(expired(d, j), unknown, damaged(receipt.ReceiptFile, err))
		} else if err != nil {
			return nil, err
		}
		if _, err := addSubjects[receipt.Receipt](b.files, b.receipt); err != nil {
			return nil, damaged(receipt.ReceiptFile, blob.ErrCorrupt)
		}
	case j.Seal == nil:
		return nil, events.Refuse(events.Conflict, "the job is %s, and has no sealed evidence yet", j.Status().State)
	default:
		b.files[receipt.RunFile] = j.Seal.Envelope.Digest
	}
	envelope, err := b.archive.Read(b.files[receipt.RunFile])
	if blob.Lost(err) {
		return nil, cmp.Or(expired(d, j), damaged(receipt.RunFile, err))
	} else if err != nil {
		return nil, err
	}
	run, err := addSubjects[receipt.Run](b.files, envelope)
	b.withheld = run.Withheld
	return b, err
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

// size refuses a file that the bundle does not have.
func (b *sealed) size(name string) (int64, error) {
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
		return stored.Size, damaged(name, err)
	}
}

func (b *sealed) copy(w io.Writer, name string) error {
	if name == receipt.ReceiptFile {
		_, err := w.Write(b.receipt)
		return err
	}
	return damaged(name, b.archive.Send(w, b.files[name]))
}

func (s *Service) file(w http.ResponseWriter, r *http.Request) error {
	b, err := s.sealed(r)
	if err != nil {
		return err
	}
	name := r.PathValue("file")
	if _, err := b.size(name); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	return b.archive.Rehearse(w, func(w io.Writer) error { return b.copy(w, name) })
}

// bundle sends all the files as a tar.
func (s *Service) bundle(w http.ResponseWriter, r *http.Request) error {
	b, err := s.sealed(r)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/x-tar")
	return b.archive.Rehearse(w, func(w io.Writer) error { return b.writeTar(tar.NewWriter(w)) })
}

func (b *sealed) writeTar(w *tar.Writer) error {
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
