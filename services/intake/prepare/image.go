package prepare

import (
	"context"
	"fmt"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/oci/reference"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/admit"
	"github.com/triplane-run/triplane/services/intake/finder"
)

// fixImage settles which image an admitted job runs in, whatever becomes of its name.
func (p *Preparer) fixImage(ctx context.Context, ref events.Ref, submission *events.Submission, earlier *events.Image) error {
	job := submission.Job
	terms := job.Contract.Execution
	if terms.Image == contract.HostImage || !ceiling.Sandboxed(job) {
		return nil
	}
	name, err := reference.Parse(terms.Image)
	if err != nil {
		return err
	}
	most, err := p.Config.Ceiling(ref.Tenant, job.Input[contract.DataClassInput])
	if err != nil {
		return err
	}
	found, err := p.Finder.Find(ctx, finder.Query{Tenant: ref.Tenant, Ceiling: most, Name: name, Earlier: earlier})
	if err != nil {
		return finder.Refusal(ceiling.ImageField(job), terms.Image, err)
	}
	image := found.Image
	if events.ValidDigest(terms.ImageDigest) {
		var same bool
		if image, same = found.Pin(terms.ImageDigest); !same {
			return contract.Problems{{
				Field: admit.DigestField, Message: fmt.Sprintf("%s is %s, and not the image that the contract demands", name, found.Digest),
				Fix: fmt.Sprintf("name the image as %s@%s, or change the contract", name.Repository(), terms.ImageDigest),
			}}
		}
	}
	submission.Image = &image
	if !image.Imported {
		return nil
	}
	// The sweep finds a job by its bucket, and keeps its image although the name is gone.
	return p.Stores.Job(ref, submission.Stores).Share(p.Stores.Image(ref.Tenant, image), image.Digest)
}
