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
	e := cmp.Or(job.Contract, &contract.Contract{}).Execution
	refuse(len(e.Drives) > 0, executionField+"drives", "drives")
	refuse(job.SetupCache != nil, "setup_cache", "the setup cache")
	return problems
}
