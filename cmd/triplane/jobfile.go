package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// jobFile is a job as the user gave it.
type jobFile struct {
	*contract.Document
	// dir is what its paths are relative to.
	dir string
}

// readJob reads a job file, or standard input for "-".
func (c *cli) readJob(path string, inputs []string) (*jobFile, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, asInput(err)
		}
		defer file.Close()
	}
	data, err := io.ReadAll(io.LimitReader(file, int64(contract.MaxFileSize)+1))
	if err != nil {
		return nil, asInput(err)
	}
	doc, err := contract.Parse(path, data)
	if err != nil {
		return nil, asInput(err)
	}
	c.warn(doc.Warnings())
	doc.Job.Input, err = withPairs(doc.Job.Input, "--input", inputs)
	return &jobFile{Document: doc, dir: filepath.Dir(path)}, err
}

// locate gives the problems that a server found the lines of the user's own file.
func (f *jobFile) locate(err error) error {
	problems, _ := errors.AsType[contract.Problems](err)
	code := events.Invalid
	if refusal, ok := errors.AsType[*events.Error](err); ok {
		code, problems = refusal.Code, refusal.Problems
	}
	if len(problems) == 0 {
		return err
	}
	for i := range problems {
		problems[i].File, problems[i].Line = "", 0
	}
	problems = f.Locate(problems)
	return &events.Error{Code: code, Message: problems.Error(), Problems: problems}
}

// send uploads what a job needs, and hands it to submit.
func (c *cli) send(ctx context.Context, api *client.Client, f *jobFile, submit func(context.Context, contract.Job) (events.Status, error)) (events.Status, error) {
	if c.session != nil {
		registered, _ := c.session.Config.Contract(cmp.Or(c.tenant, events.DefaultTenant), f.Job.ContractName) // the server refuses a bad one
		c.warn(registered.Warnings)
	}
	c.screen.Doing("packing the job")
	defer c.screen.Doing("")
	var warnings []string
	job, err := tidilyGet(ctx, func(ctx context.Context) (job contract.Job, err error) {
		job, warnings, err = api.Pack(ctx, f.Job, f.dir)
		return job, err
	})
	if err != nil {
		return events.Status{}, f.locate(err)
	}
	for _, warning := range warnings {
		c.screen.Warn(warning)
	}
	status, err := submit(ctx, job)
	return status, f.locate(err)
}
