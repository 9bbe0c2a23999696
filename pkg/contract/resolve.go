package contract

import (
	"encoding/json"
	"fmt"
)

// Resolve returns the job as it will run: merged with the registered contract that it names, checked
// against its contract, and with every default filled in, so that Contract is never nil. Resources
// and host sets stay as asked, and the image stays empty if the operator's default applies.
//
// registered is the file that job.ContractName names, and nil if there is none. Neither argument
// needs to have come from Parse, and neither is changed. The error is Problems.
func Resolve(job Job, registered *Job) (Job, error) {
	c := newChecker(nil)
	switch {
	case job.ContractName != "" && job.Contract != nil:
		c.twoContracts()
	case job.ContractName != "" && registered == nil:
		c.report("contract", "no contract named "+quote(job.ContractName)+" is registered",
			"ask the operator for its name, or write "+contractField+" in the job")
	case job.ContractName == "" && registered != nil:
		c.report("contract", "is missing", "name the registered contract")
	case registered != nil:
		for _, p := range registrationProblems(*registered) {
			c.problems.Add(Problem{Field: "contract", Message: "the registered contract is not valid: " + p.Error()})
		}
	}
	if len(c.problems) > 0 {
		return Job{}, c.problems
	}

	if registered != nil {
		job = c.merge(job, *registered)
	}
	job = clone(job)
	c.job(&job)
	job = job.WithDefaults()
	job.Input = c.inputs(job.Input, job.Contract.Input)
	if job.Contract.Input == nil {
		keyInputs(c, job.Contract.Control.IdempotencyKey, job.Input)
	}
	c.agreement(job)
	c.completeness(job)
	if len(c.problems) == 0 {
		c.size(job.ExpandSets())
	}
	if len(c.problems) > 0 {
		return Job{}, c.problems
	}
	return job, nil
}

// Check finds what is wrong with the fields of a job that was built in Go, each by itself. The error is Problems.
func (j Job) Check() error {
	c, j := newChecker(nil), clone(j)
	c.job(&j)
	return c.problems.Err()
}

func (c *checker) twoContracts() {
	c.report("contract", "the job names a contract and has one of its own", "remove contract or "+contractField)
}

// size keeps a job small enough to travel in one message, and to be read again by Parse.
func (c *checker) size(j Job) {
	switch text, err := json.Marshal(j); {
	case err != nil:
		c.reportError("", err)
	case len(text) > MaxFileSize:
		c.report("", fmt.Sprintf("the job is larger than %s as JSON, with its contract and defaults", Size(MaxFileSize)),
			"move long scripts and data under files")
	}
}
