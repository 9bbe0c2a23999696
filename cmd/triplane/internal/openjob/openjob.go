// Package openjob is what the sandbox commands and the MCP server share: opening a job, finding it by a name, and
// saying how a command of it ended.
package openjob

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Step is the open step of a job that was given no steps.
var Step = contract.Step{Name: "work", Open: true}

// Prepare gives a job an open step if it has no steps, and a key if that is not empty. It changes no contract that
// was written down, so one that keeps no filesystem gets a key refused.
func Prepare(ctx context.Context, api *client.Client, job *contract.Job, key string) error {
	if key != "" {
		terms := job.SandboxTerms()
		terms.Key, job.Sandbox = key, &terms
		if job.Contract == nil && job.ContractName == "" {
			job.Contract = &contract.Contract{Execution: contract.ExecutionPlane{Persistent: true}}
		}
	}
	if _, open := job.OpenStep(); open {
		return nil
	}
	if len(job.Steps) > 0 {
		return events.Refuse(events.Invalid, "none of the job's steps is open: add {open: true} to them")
	}
	if job.ContractName != "" {
		registered, err := api.Contracts(ctx)
		if err != nil || slices.ContainsFunc(registered, func(r events.Registered) bool {
			return r.Name == job.ContractName && slices.Contains(r.Carries, "steps")
		}) {
			return err
		}
	}
	job.Steps = []contract.Step{Step}
	return nil
}

// Find returns the id of a job, given that id or the key of the persistent sandbox which it holds.
func Find(ctx context.Context, api *client.Client, name string) (string, error) {
	id, sandbox, err := Look(ctx, api, name)
	if err == nil && id == "" {
		err = events.Refuse(events.Conflict, "no job has the sandbox %s open: resume it by opening one with that key", sandbox.Key)
	}
	return id, err
}

// Look is Find for a name that may stand for a sandbox which no job holds. The sandbox is nil if the name is an id.
func Look(ctx context.Context, api *client.Client, name string) (id string, sandbox *events.Sandbox, err error) {
	if events.ValidID(name) {
		if _, err := api.Status(ctx, name); !Refused(err, events.NotFound) {
			return name, nil, err
		}
	}
	if contract.CheckSandboxKey(name) == nil && name != "" {
		if found, err := api.Sandbox(ctx, name); !Refused(err, events.NotFound) {
			return found.Job, &found, err
		}
	}
	return "", nil, events.Refuse(events.NotFound, "there is no job or sandbox %q", name)
}

// Refused reports whether an error is a refusal of one kind.
func Refused(err error, code events.Code) bool {
	refusal, ok := errors.AsType[*events.Error](err)
	return ok && refusal.Code == code
}

// Narrowing is the change that keeps only some entries of a network, which may be none.
func Narrowing(entries []string) (events.NetworkChange, error) {
	kept := &contract.StepNetwork{}
	for _, entry := range entries {
		var rule contract.NetworkRule
		if err := rule.Set(entry); err != nil {
			return events.NetworkChange{}, events.Refuse(events.Invalid, "%v", err)
		}
		kept.Allow = append(kept.Allow, rule)
	}
	return events.NetworkChange{Narrow: kept}, nil
}

// Remarks says what a command's exit code and output do not.
func Remarks(c events.CommandStatus) (remarks []string) {
	if c.End == nil {
		return nil
	}
	if c.End.Failure != nil {
		remarks = append(remarks, c.End.Failure.Message)
	}
	if c.RolledBack {
		remarks = append(remarks, fmt.Sprintf("the sandbox was lost before it was saved, so what command %d changed in it is undone", c.Number))
	}
	if len(c.End.Reached) > 0 {
		remarks = append(remarks, "the sandbox reached its limit on "+strings.Join(c.End.Reached, " and "))
	}
	if cut := c.End.Stdout.Cut + c.End.Stderr.Cut; cut > 0 {
		remarks = append(remarks, fmt.Sprintf("%d bytes of output were over log_size, and are left out", cut))
	}
	return remarks
}
