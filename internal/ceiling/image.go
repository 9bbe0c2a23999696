package ceiling

import (
	"slices"

	"github.com/triplane-run/triplane/internal/oci/reference"
	"github.com/triplane-run/triplane/pkg/contract"
)

// ImageField is where a job names its image.
func ImageField(j contract.Job) string {
	if j.Image != "" {
		return "image"
	}
	return executionField + "image"
}

// JudgeImage is Judge for an image that is wanted without a job.
func (c *Ceiling) JudgeImage(image, defaultImage string) error {
	j := judgement{Ceiling: c, Request: Request{DefaultImage: defaultImage}}
	j.image("", image)
	return refusal(j.problems)
}

// TakesImports reports whether an image that the tenant imported may stand for a name. That undoes a list of names,
// since anything can be imported under any of them.
func (c *Ceiling) TakesImports() bool {
	if c.Imports == nil {
		return slices.Contains(c.Images, Any)
	}
	return *c.Imports
}

func (j *judgement) image(field, image string) {
	allowed := j.Images
	if allowed == nil {
		allowed = Names{contract.HostImage}
		if j.DefaultImage != "" && j.DefaultImage != contract.HostImage {
			// As a pattern, a name without a tag would cover every tag.
			usual, _ := reference.Parse(j.DefaultImage)
			allowed = append(allowed, usual.String())
		}
	}
	covered := allowed.Has(contract.HostImage)
	if image != contract.HostImage {
		name, err := reference.Parse(image)
		if err != nil {
			return // admission refuses it, and says what is wrong
		}
		image = name.String()
		covered = slices.ContainsFunc(allowed, func(pattern string) bool { return pattern != contract.HostImage && name.Matches(pattern) })
	}
	if !covered {
		j.refuse(field, "the image "+image, "images", only(allowed), "use one of those")
	}
}
