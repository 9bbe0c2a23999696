package admit

import (
	"cmp"
	"errors"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/oci/reference"
	"github.com/triplane-run/triplane/pkg/contract"
)

// DigestField is where a contract pins its image.
const DigestField = executionField + "image_digest"

// withDefaultImage gives the operator's to a job that needs an image and names none.
func withDefaultImage(j contract.Job, c *config.Config) (_ contract.Job, given bool) {
	usual := c.Images.Default
	if usual == "" || usual == contract.HostImage || j.Contract.Execution.Image != "" || !ceiling.Sandboxed(j) {
		return j, false
	}
	j.Contract = new(*j.Contract)
	j.Contract.Execution.Image = usual
	return j, true
}

func withImage(j contract.Job) contract.Job {
	j.Contract.Execution.Image = cmp.Or(j.Contract.Execution.Image, contract.HostImage)
	return j
}

// Image finds what is wrong with a job's image, as far as that can be told without asking for it.
func Image(job contract.Job, c *config.Config) contract.Problems {
	job, _ = withDefaultImage(job.WithDefaults(), c)
	a := admission{}
	a.Job = withImage(job)
	a.image()
	return a.problems
}

func (a *admission) image() {
	terms := a.Job.Contract.Execution
	if terms.Image != contract.HostImage {
		_, err := reference.Parse(terms.Image)
		if problem, ok := errors.AsType[contract.Problem](err); ok {
			a.refuse(ceiling.ImageField(a.Job), problem.Message, problem.Fix)
		}
		return
	}
	// A bare contract leaves the image to its jobs.
	if terms.ImageDigest != "" && ceiling.RunsCode(a.Job) {
		a.refuse(DigestField, "the job names no image, so it would run in host, which no digest pins", "name an OCI image, or have the operator set images.default")
	}
}
