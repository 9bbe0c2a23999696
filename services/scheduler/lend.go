package scheduler

import (
	"context"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/stores"
)

func lendBlobs(context.Context, *bus.Bus, *joblog.Log, *stores.Set) error { return nil }
