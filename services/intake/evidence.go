package intake

import (
	"archive/tar"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

func (s *Service) evidenceRoutes() []Route {
	return []Route{
		{Pattern: "GET /v1/key", Need: Read, Summary: "Get the public key that verifies evidence", Answer: Content{Media: "application/x-pem-file"}, serve: s.key},
		{Pattern: "GET /v1/jobs/{id}/evidence", Need: Read, Summary: "Get a job's evidence bundle", Answer: Content{Media: "application/x-tar"}, serve: s.bundle},
		{Pattern: "GET /v1/jobs/{id}/evidence/{file...}", Need: Read, Summary: "Get one file of the bundle", Answer: octets, serve: s.file},
	}
}

func (s *Service) key(w http.ResponseWriter, _ *http.Request) error {
	key, err := s.Stores.Keys().Named(blob.PublicKey)
	if blob.Lost(err) {
		return events.Refuse(events.NotFound, "there is no key yet: the evidence service makes it when it first starts")
	}
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/x-pem-file")
	_, err = w.Write(key)
	return err
}

// sealed is a job's latest bundle.
type sealed struct {
	archive blob.Bucket
	// receipt is nil until the job has ended. files maps every other name to its digest.
	receipt  []byte
	files    map[string]string
	withheld []string
}

// sealed needs the job's log only until there is a receipt, so evidence outlives it.
func (s *Service) sealed(r *http.Request) (*sealed, error) {
	ref := events.Ref{Tenant: callerOf(r).Tenant, ID: r.PathValue("id")}
	b := &sealed{archive: s.Stores.Evidence(ref, events.Stores{}), files: map[string]string{}}
	if events.ValidID(ref.ID) {
		var err error
		if b.receipt, err = b.archive.Named(receipt.ReceiptFile); err != nil && !blob.Lost(err) {
			return nil, err
		}
	}
	if b.receipt != nil {
		if _, err := addSubjects[receipt.Receipt](b.files, b.receipt); err != nil {
			return nil, damaged(receipt.ReceiptFile, blob.ErrCorrupt)
		}
	} else {
		j, err := s.job(r)
		if err != nil {
			return nil, err
		}
		if j.Seal == nil {
			return nil, events.Refuse(events.Conflict, "the job is %s, and has no sealed evidence yet", j.Status().State)
		}
		b.files[receipt.RunFile] = j.Seal.Envelope.Digest
	}
	envelope, err := b.archive.Read(b.files[receipt.RunFile])
	if err != nil {
		return nil, damaged(receipt.RunFile, err)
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

// check makes sure that a file can be sent whole, and returns its size.
func (b *sealed) check(name string) (int64, error) {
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
		return stored.Size, damaged(name, errors.Join(err, b.archive.Verify(digest)))
	}
}

func (b *sealed) copy(w io.Writer, name string) error {
	if name == receipt.ReceiptFile {
		_, err := w.Write(b.receipt)
		return err
	}
	r, err := b.archive.Open(b.files[name])
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = io.Copy(w, r)
	return err
}

func (s *Service) file(w http.ResponseWriter, r *http.Request) error {
	b, err := s.sealed(r)
	if err != nil {
		return err
	}
	if _, err := b.check(r.PathValue("file")); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	return b.copy(w, r.PathValue("file"))
}

// bundle sends all the files as a tar.
func (s *Service) bundle(w http.ResponseWriter, r *http.Request) error {
	b, err := s.sealed(r)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/x-tar")
	return b.writeTar(tar.NewWriter(w))
}

func (b *sealed) writeTar(w *tar.Writer) error {
	names := slices.Sorted(maps.Keys(b.files))
	if b.receipt != nil {
		names = append(names, receipt.ReceiptFile)
	}
	var headers []*tar.Header
	for _, name := range names {
		size, err := b.check(name)
		if err != nil {
			return err
		}
		headers = append(headers, &tar.Header{Name: name, Mode: 0o644, Size: size})
	}
	for _, header := range headers {
		if err := w.WriteHeader(header); err != nil {
			return err
		}
		if err := b.copy(w, header.Name); err != nil {
			return err
		}
	}
	return w.Close()
}
