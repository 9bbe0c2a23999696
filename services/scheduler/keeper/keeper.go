// Package keeper does the two phases around a job's execution: it takes hold of what the job starts from,
// and stores what the job leaves. Either may be done twice, or by two schedulers at once.
package keeper

import (
	"context"
	"errors"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

// patience is how long a store that is away is tried, before the job is told.
const patience = 5 * time.Minute

// Keeper works for every tenant.
type Keeper struct {
	Bus    *bus.Bus
	Config *config.Config
	Stores *stores.Set
	Load   func(context.Context, events.Ref) (job.Job, error)
}

// held is the error of something that another job has. It says what, and which.
type held string

func (h held) Error() string { return string(h) }

// Acquire is the work of events.PhaseAcquire. Its parts fail with held, with an *events.Failure that ends the
// job, or with an error that is worth another try. The sandbox is always taken first, so no two jobs wait for each other.
func (k *Keeper) Acquire(ctx context.Context, j job.Job) (*work.Report, error) {
	start, err := k.take(ctx, j)
	if why, ok := errors.AsType[held](err); ok {
		return nil, k.wait(ctx, j, why)
	}
	if failure, ok := errors.AsType[*events.Failure](err); ok {
		return &work.Report{Acquired: &work.Acquired{Failure: failure}}, nil
	}
	if err != nil {
		return nil, err
	}
	return &work.Report{Acquired: &work.Acquired{Start: start}}, nil
}

func (k *Keeper) take(ctx context.Context, j job.Job) (*events.Start, error) {
	if j.Start != nil {
		return j.Start, k.resumable(ctx, j)
	}
	start := &events.Start{}
	snapshot, err := k.findStart(ctx, j, start)
	if err == nil {
		err = k.claimDrives(ctx, j)
	}
	// A job that waits comes here again and again, so no file is copied until it holds everything.
	if err == nil && snapshot != nil {
		err = k.inherit(j, *snapshot, start)
	}
	if err == nil && len(j.Contract().Execution.Drives) > 0 {
		start.Drives, err = k.drives(j).Mount(ctx, k.Config, j, patience)
	}
	return start, err
}

// wait has the job say what it waits for, and has the turn come again.
func (k *Keeper) wait(ctx context.Context, j job.Job, why held) error {
	if j.Wait == nil || j.Wait.Why != string(why) {
		report := work.Report{Turn: j.Turn, Acquired: &work.Acquired{Held: string(why)}}
		if _, err := bus.Publish(ctx, k.Bus, bus.ReportSubject(j.Ref), report); err != nil {
			return err
		}
	}
	return bus.Later(bus.ErrNoRoom, min(max(time.Since(j.Updated())/10, 100*time.Millisecond), 2*time.Second))
}

// Save is the work of events.PhaseSave.
func (k *Keeper) Save(ctx context.Context, j job.Job) (*work.Report, error) {
	saved := &events.Saved{On: j.Saving}
	var err error
	if j.HoldsSandbox() {
		saved.Snapshot, err = k.saveSandbox(ctx, j)
	}
	if err == nil {
		err = k.saveDrives(ctx, j, saved)
	}
	switch failure, own := errors.AsType[*events.Failure](err); {
	case own:
		saved.Failure = failure
	case err == nil:
	case ctx.Err() != nil || time.Since(j.Updated()) < patience:
		return nil, err
	default:
		k.Bus.Log.Error().Err(err).Str("job", j.ID).Msg("could not store what a job left")
		saved.Failure = &events.Failure{Reason: events.ReasonSnapshotFailed, Message: "what the job left could not be stored: the scheduler's log says why"}
	}
	return &work.Report{Saved: saved}, nil
}
