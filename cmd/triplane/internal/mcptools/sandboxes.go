package mcptools

import (
	"context"

	"github.com/triplane-run/triplane/cmd/triplane/internal/openjob"
	"github.com/triplane-run/triplane/pkg/events"
)

// target is part of the arguments of each tool that works in a sandbox.
type target struct {
	Sandbox string `json:"sandbox" jsonschema:"The id that sandbox_open returned, or the sandbox's key"`
}

func (t tools) find(ctx context.Context, in target) (string, error) {
	return openjob.Find(ctx, t.api, in.Sandbox)
}

type openArgs struct {
	jobArgs
	Key string `json:"key,omitempty" jsonschema:"A name under which the sandbox's files are kept"`
	waiting
}

func (t tools) open(ctx context.Context, args openArgs) (jobResult, error) {
	job, warnings, err := t.describe(args.jobArgs)
	if err == nil {
		err = openjob.Prepare(ctx, t.api, &job, args.Key)
	}
	if err != nil {
		return jobResult{}, err
	}
	status, err := t.send(ctx, job, warnings, t.api.OpenSandbox)
	if err != nil {
		return jobResult{}, err
	}
	return t.settle(ctx, args.waiting, status)
}

func (t tools) stop(ctx context.Context, args target) (jobResult, error) {
	id, err := t.find(ctx, args)
	if err != nil {
		return jobResult{}, err
	}
	status, err := t.api.Stop(ctx, id)
	return resultOf(status), err
}

type closeArgs struct {
	target
	waiting
}

func (t tools) close(ctx context.Context, args closeArgs) (jobResult, error) {
	id, err := t.find(ctx, args.target)
	if err != nil {
		return jobResult{}, err
	}
	status, err := t.api.Close(ctx, id)
	if err != nil {
		return jobResult{}, err
	}
	return t.settle(ctx, args.waiting, status)
}

type networkArgs struct {
	target
	Only *[]string `json:"only,omitempty" jsonschema:"Keep only these hosts or host sets, such as set:npm; an empty list keeps none"`
	Ask  []string  `json:"ask,omitempty" jsonschema:"Ask a person for these hosts too, such as example.com:8443"`
}

func (t tools) network(ctx context.Context, args networkArgs) (jobResult, error) {
	id, err := t.find(ctx, args.target)
	if err != nil {
		return jobResult{}, err
	}
	if (args.Only == nil) == (len(args.Ask) == 0) {
		return jobResult{}, invalid("give exactly one of only and ask")
	}
	change := events.NetworkChange{Widen: args.Ask}
	if args.Only != nil {
		if change, err = openjob.Narrowing(*args.Only); err != nil {
			return jobResult{}, err
		}
	}
	status, err := t.api.ChangeNetwork(ctx, id, change)
	if err == nil && change.Narrow == nil {
		status, err = t.api.Wait(ctx, id)
	}
	return resultOf(status), err
}

type listResult struct {
	Sandboxes []openjob.Row `json:"sandboxes"`
}

func (t tools) list(ctx context.Context, _ struct{}) (listResult, error) {
	rows, err := openjob.List(ctx, t.api)
	return listResult{rows}, err
}
