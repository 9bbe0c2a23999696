package admit

import (
	"cmp"

	"github.com/triplane-run/triplane/pkg/contract"
)

// Unsupported names each field of a job that is valid, but that this release cannot enforce.
func Unsupported(job contract.Job) contract.Problems {
	var problems contract.Problems
	refuse := func(used bool, field, feature string) {
		if used {
			problems.Add(contract.Problem{Field: field, Message: "this release does not support " + feature + ", and refuses a job that asks for it"})
		}
	}
	terms := cmp.Or(job.Contract, &contract.Contract{})
	e := terms.Execution

	image := executionField + "image"
	if job.Image != "" {
		image = "image"
	}
	refuse(cmp.Or(e.Image, job.Image, contract.HostImage) != contract.HostImage, image, "images other than host")
	refuse(e.ImageDigest != "", executionField+"image_digest", "pinned images")
	refuse(e.Isolation != "" && e.Isolation != contract.Namespace, executionField+"isolation", "the isolation class "+string(e.Isolation))
	refuse(len(e.Commands) > 0, executionField+"commands", "a list of commands")
	refuse(e.Persistent, executionField+"persistent", "persistent sandboxes")
	refuse(job.Sandbox != nil, "sandbox", "persistent sandboxes")
	return problems
}
