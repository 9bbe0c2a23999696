package prepare

import (
	"cmp"
	"context"
	"crypto/sha256"
	"io"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/pack"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// File is a job file as it was read.
type File struct {
	Job      contract.Job
	Warnings contract.Problems
}

// Resolve reads a job file, and merges it with the registered contract that it names. The job comes back as it
// was stated, without the defaults that a ceiling may replace.
func (p *Preparer) Resolve(ctx context.Context, tenant string, file []byte) (File, error) {
	doc, err := contract.Parse("", file)
	if err != nil {
		return File{}, err
	}
	registered, err := p.registered(tenant, doc.Job.ContractName)
	if err != nil {
		return File{}, err
	}
	resolved, err := contract.Resolve(doc.Job, registered.Job)
	if err != nil {
		return File{}, err
	}
	if registered.Job != nil && registered.Job.Source != nil {
		if resolved.Source, err = p.packSource(ctx, tenant, resolved, registered.Folder); err != nil {
			return File{}, err
		}
	}
	return File{Job: ceiling.Stated(resolved, cmp.Or(registered.Job, &doc.Job).Contract), Warnings: doc.Warnings()}, nil
}

func (p *Preparer) registered(tenant, name string) (config.Registered, error) {
	registered, err := p.Config.Contract(tenant, name)
	if err != nil {
		return registered, contract.Problems{{Field: "contract", Message: "the operator's contract cannot be used: " + err.Error()}}
	}
	return registered, nil
}

// packSource packs a path of the operator's own, as a client would pack a caller's.
func (p *Preparer) packSource(ctx context.Context, tenant string, j contract.Job, folder string) (*contract.Source, error) {
	var unstored error // the store's trouble, and not the contract's
	source, _, err := pack.Source(ctx, j.SourceAtBase(), folder, func(_ context.Context, r io.Reader) (events.Blob, error) {
		store, uncovered := p.Config.BlobStore(tenant, j.Input[contract.DataClassInput])
		if uncovered != nil {
			return digestOf(r) // it will be refused, unless it repeats one that an earlier policy admitted
		}
		var unread error
		stored, err := p.Stores.Uploads(tenant, store).Write(func(w io.Writer) error {
			_, unread = io.Copy(w, r)
			return unread
		})
		if unread == nil {
			unstored = err
		}
		return stored, err
	})
	if unstored != nil {
		return nil, unstored
	}
	if err != nil {
		return nil, contract.Problems{{Field: "contract", Message: "its source cannot be read: " + err.Error()}}
	}
	return &source, nil
}

func digestOf(r io.Reader) (events.Blob, error) {
	sum := sha256.New()
	size, err := io.Copy(sum, r)
	return events.Blob{Digest: events.Digest(sum.Sum(nil)), Size: size}, err
}
