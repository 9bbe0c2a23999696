package intake

import (
	"context"
	"errors"
	"fmt"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/oci"
	"github.com/triplane-run/triplane/internal/oci/reference"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/admit"
	"github.com/triplane-run/triplane/services/intake/finder"
)

// fixImage settles which image an admitted job runs in, whatever becomes of its name.
func (s *Service) fixImage(ctx context.Context, ref events.Ref, submission *events.Submission, earlier *events.Image) error {
	job := submission.Job
	terms := job.Contract.Execution
	if terms.Image == contract.HostImage || !ceiling.Sandboxed(job) {
		return nil
	}
	name, err := reference.Parse(terms.Image)
	if err != nil {
		return err
	}
	most, err := s.Config.Ceiling(ref.Tenant, job.Input[contract.DataClassInput])
	if err != nil {
		return err
	}
	found, err := s.finder.Find(ctx, finder.Query{Tenant: ref.Tenant, Ceiling: most, Name: name, Earlier: earlier})
	if err != nil {
		return imageRefusal(ceiling.ImageField(job), terms.Image, err)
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
	return s.Stores.Job(ref, submission.Stores).Share(s.Stores.Image(ref.Tenant, image), image.Digest)
}

// imageRefusal blames the caller only for what would be the same another time.
func imageRefusal(field, name string, err error) error {
	failure, ok := errors.AsType[*oci.Error](err)
	if !ok {
		return err
	}
	problems := contract.Problems{{Field: field, Message: fmt.Sprintf("the image %s cannot be used: %s", name, failure.Message)}}
	if oci.Lasting(err) {
		return problems
	}
	return &events.Error{Code: events.Unavailable, Message: problems.Error(), Problems: problems}
}

// imageName reads the name in a request that is about an image.
func imageName(text string) (reference.Reference, error) {
	if text == contract.HostImage {
		return reference.Reference{}, events.Refuse(events.Invalid, "host is each executor's own system folders, and no name of an OCI image")
	}
	name, err := reference.Parse(text)
	if err != nil {
		return name, events.Refuse(events.Invalid, "%v", err)
	}
	return name, nil
}
