package keeper

import (
	"context"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/events"
)

func (k *Keeper) findStart(context.Context, job.Job, *events.Start) error { return nil }

func (k *Keeper) saveSandbox(context.Context, job.Job) (*events.Snapshot, error) { return nil, nil }
