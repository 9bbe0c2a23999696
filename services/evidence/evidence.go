// Package evidence seals what a job did into a write-once store, and signs it. It reads the job's log and
// stored files, and never needs a sandbox. As the store's only writer it also repairs, holds and expires it.
package evidence

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/holds"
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

const slots = 16

// Options is what the service needs.
type Options struct {
	Stores *stores.Set
	// KeyFile holds the signing key, and no other service reads it.
	KeyFile string
	// Redactor has the operator's patterns, and no secrets.
	Redactor *redact.Redactor
}

// Service is the evidence service.
type Service struct {
	Options
	log  zerolog.Logger
	logs *joblog.Log
	// load returns a job as it is now.
	load func(context.Context, events.Ref) (joblog.Head, error)
	// published holds each publication that is known to have been made.
	published sync.Map
	lastKey   atomic.Pointer[signer.Signer]
}

// New publishes the public half of the signing key, and refuses a key that a destination does not expect.
func New(b *bus.Bus, o Options) (*Service, error) {
	s := &Service{Options: o, log: b.Log, logs: joblog.New(b, o.Stores)}
	s.load = s.logs.Load
	if err := s.publishKey(); err != nil {
		return nil, err
	}
	return s, errors.Join(
		bus.ServeShared(b, stores.KeySubject, s.rereadKey),
		bus.ServeShared(b, holds.ChangeSubject, func(c holds.Change) holds.Answer { return answer(s.change(c, time.Now())) }),
		bus.ServeShared(b, holds.HeldSubject, func(job events.Ref) holds.Answer { return answer(s.inForce(job)) }),
	)
}

// Run serves until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.logs.Work(ctx, events.PhaseSeal, slots, s.seal) })
	group.Go(func() error { return s.logs.Work(ctx, events.PhaseReceipt, slots, s.receipt) })
	for _, d := range s.Stores.Destinations() {
		if d.Tended {
			group.Go(func() error {
				s.tend(ctx, d)
				return nil
			})
		}
	}
	return group.Wait()
}

// seal copies a job's files to the archive, and signs the run.
func (s *Service) seal(_ context.Context, j job.Job) (*work.Report, error) {
	j = scrub.Log(j, s.Redactor)
	d := s.Stores.Destination(j.Submission.Stores.Evidence)
	key, err := s.keyFor(d)
	if err != nil {
		return nil, err
	}
	if err := renew(d, j.Ref, j.Created()); err != nil {
		return nil, err
	}
	archive, commit := d.Job(j.Ref).Batch()
	g := &gathering{Job: j, from: s.Stores.Job(j.Ref, j.Submission.Stores), to: archive, files: map[string]string{}}
	seal, err := g.seal(key)
	if err := errors.Join(err, commit()); err != nil {
		return nil, err
	}
	var until time.Time
	if j.Outcome == nil { // it may wait for long, and its receipt will move the date on
		until = statement.RetainUntil(j)
	}
	return &work.Report{Seal: seal}, secure(d, j.Ref, until, append(g.stored, seal.Envelope.Digest)...)
}

// receipt signs the job's last word. It is stored by name, so that it can be found without the log.
func (s *Service) receipt(_ context.Context, j job.Job) (*work.Report, error) {
	j = scrub.Log(j, s.Redactor)
	d := s.Stores.Destination(j.Submission.Stores.Evidence)
	key, err := s.keyFor(d)
	if err != nil {
		return nil, err
	}
	if err := reopen(d, j.Ref); err != nil {
		return nil, err
	}
	archive, _ := d.Job(j.Ref).Batch() // which the receipt commits
	log, err := archive.Write(func(w io.Writer) error { return writeLines(w, j.Log...) })
	if err != nil {
		return nil, err
	}
	files := map[string]string{receipt.RunFile: j.Seal.Envelope.Digest, receipt.EventsFile: log.Digest}
	last := statement.Receipt(j)
	envelope, err := signer.Sign(key, files, last)
	if err != nil {
		return nil, err
	}
	name, stored, err := stores.AddReceipt(archive, envelope, func(other []byte) (bool, error) { return signsLog(d, other, log) })
	if err != nil {
		return nil, err
	}
	// Nothing sweeps the archive. Whoever else still writes here has been overtaken, or tries again.
	_ = archive.DropDrafts(time.Now())
	return &work.Report{Receipt: new(events.BlobOf(stored))}, cmp.Or(noteDue(d, j.Ref, last.RetainUntil), secure(d, j.Ref, last.RetainUntil, name, log.Digest))
}

// signsLog reports whether a receipt is a genuine one of this log, and so of this very run and outcome.
func signsLog(d *stores.Destination, envelope []byte, log events.Blob) (bool, error) {
	keys, err := d.Keys()
	if err != nil {
		return false, err
	}
	signed, invalid := receipt.OpenWithAny[receipt.Receipt](envelope, keys)
	return invalid == nil && slices.ContainsFunc(signed.Subject, func(s receipt.Subject) bool { return s.Digest.String() == log.Digest }), nil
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
