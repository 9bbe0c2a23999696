package contract

import (
	"reflect"
	"slices"

	"github.com/triplane-run/triplane/internal/strictyaml"
)

// Problem is one thing wrong with a job: its File, Line and Field (such as steps[0].run) where they
// are known, a Message and a Fix.
type Problem = strictyaml.Problem

// Problems is the error that Parse and Resolve return. It prints one problem a line.
type Problems = strictyaml.Problems

// Document is a job or a contract, with the place of each field in its file.
type Document struct {
	Job       Job
	positions strictyaml.Positions
}

// Parse reads a job or a contract from YAML or JSON. It checks all that the file alone can show, and
// puts hosts, paths and other values in their canonical form. The error is Problems.
func Parse(filename string, data []byte) (*Document, error) {
	var d Document
	var unread Problems
	d.positions, unread = strictyaml.Decode(filename, data, &d.Job)
	if slices.ContainsFunc(unread, func(p Problem) bool { return p.Field == "" }) {
		return nil, d.positions.Refusal(unread)
	}

	c := newChecker(unread)
	c.positions = d.positions
	c.job(&d.Job)
	switch job := d.Job; {
	case job.ContractName == "" && job.Contract == nil && len(job.Steps) == 0:
		c.noSteps()
	case job.ContractName == "":
		c.agreement(job.WithDefaults())
	case job.Contract != nil && !reflect.DeepEqual(job, job.WithDefaults()):
		// Only a job that Resolve returned has both: the name, and the contract that it stood for.
		c.twoContracts()
	}
	if d.positions = c.positions; len(c.problems) > 0 {
		return nil, d.positions.Refusal(c.problems)
	}
	return &d, nil
}

// Warnings lists what was read as it stands, and may have been meant in another way.
func (d *Document) Warnings() Problems { return d.positions.Warnings() }

// Bare reports whether the file holds a contract and nothing to run.
func (d *Document) Bare() bool { return d.Job.ContractName == "" && len(d.Job.Steps) == 0 }

// Locate returns problems that Resolve or a server found, with the file and the line of each one's
// field or of the nearest field around it.
func (d *Document) Locate(p Problems) Problems { return d.positions.Locate(p) }
