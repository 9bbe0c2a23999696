// Package evidence seals what a job did into a write-once store, and signs it. It reads the job's log and
// stored files, and never needs a sandbox.
package evidence

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/redact"
	"github.com/triplane-run/triplane/internal/scrub"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
	"github.com/triplane-run/triplane/services/evidence/signer"
	"github.com/triplane-run/triplane/services/evidence/statement"
)

const slots = 8

// Options is what the service needs.
type Options struct {
	Stores *stores.Set
	// KeyDir holds the signing key, and no other service reads it.
	KeyDir string
	// Redactor has the operator's patterns, and no secrets.
	Redactor *redact.Redactor
}

// Service is the evidence service.
type Service struct {
	Options
	logs   *joblog.Log
	signer *signer.Signer
}

// New opens the signing key, making it on first use, and puts its public half in the archive.
func New(b *bus.Bus, o Options) (*Service, error) {
	key, err := signer.Open(o.KeyDir)
	if err != nil {
		return nil, err
	}
	public, err := key.PublicPEM()
	if err != nil {
		return nil, err
	}
	known, err := o.Stores.Keys().Ensure(blob.PublicKey, func() ([]byte, error) { return public, nil })
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(known, public) {
		return nil, fmt.Errorf("the stored evidence was signed with another key than the one in %s: restore that key", o.KeyDir)
	}
	return &Service{Options: o, logs: joblog.New(b, o.Stores), signer: key}, nil
}

// Run serves until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.logs.Work(ctx, events.PhaseSeal, slots, s.seal) })
	group.Go(func() error { return s.logs.Work(ctx, events.PhaseReceipt, slots, s.receipt) })
	return group.Wait()
}

// seal copies a job's files to the archive, and signs the run.
func (s *Service) seal(_ context.Context, j job.Job) (*work.Report, error) {
	j = scrub.Log(j, s.Redactor)
	g := &gathering{Job: j, from: s.Stores.Job(j.Ref, j.Submission.Stores), to: s.Stores.Evidence(j.Ref, j.Submission.Stores), files: map[string]string{}}
	if err := g.gather(); err != nil {
		return nil, err
	}
	run := statement.Run(j, g.found)
	envelope, err := signer.Sign(s.signer, g.files, run)
	if err != nil {
		return nil, err
	}
	stored, err := g.to.PutBytes(envelope)
	return &work.Report{Seal: &events.Seal{Envelope: stored, Missing: run.Missing}}, err
}

// receipt signs the job's last word. It is stored by name, so that it can be found without the log.
func (s *Service) receipt(_ context.Context, j job.Job) (*work.Report, error) {
	j = scrub.Log(j, s.Redactor)
	archive := s.Stores.Evidence(j.Ref, j.Submission.Stores)
	log, err := archive.Write(func(w io.Writer) error { return writeLines(w, j.Log...) })
	if err != nil {
		return nil, err
	}
	files := map[string]string{receipt.RunFile: j.Seal.Envelope.Digest, receipt.EventsFile: log.Digest}
	envelope, err := signer.Sign(s.signer, files, statement.Receipt(j))
	if err != nil {
		return nil, err
	}
	stored, err := archive.PutNamed(receipt.ReceiptFile, envelope)
	return &work.Report{Receipt: new(events.BlobOf(stored))}, err
}

func writeLines[T any](w io.Writer, lines ...T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	for _, line := range lines {
		if err := encoder.Encode(line); err != nil {
			return err
		}
	}
	return nil
}
