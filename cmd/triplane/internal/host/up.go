package host

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
)

// Up runs NATS and every service until ctx ends.
func (h *Host) Up(ctx context.Context) error {
	if err := h.prepare(); err != nil {
		return err
	}
	_, stop, err := h.startNATS(ctx)
	if err != nil {
		return err
	}
	defer stop()
	h.setUpExecutor(ctx, h.spareLife()) // no sooner, since the server that this one takes over from had the folder
	if err := h.Provision(ctx); err != nil {
		return unlessEnded(ctx, err)
	}
	if err := h.Data.Note(datadir.LastConfig, cmp.Or(h.Config.Path, h.Data.Noted(datadir.LastConfig))); err != nil {
		return err
	}
	ctx, quit := context.WithCancel(ctx)
	defer quit()

	runners := map[string]runner{}
	for _, name := range Services {
		b, err := h.dial(name)
		if err != nil {
			return err
		}
		defer b.Close()
		if name == "intake" && h.Background {
			h.idler = newIdler(h.Data, b, quit)
			runners["idler"] = h.idler.run
		}
		run, err := h.start(ctx, name, b)
		switch {
		case err == nil:
			runners[name] = run
		case name == "executor" && h.Background:
			h.noSandbox = err // status, logs and evidence can still be read
		default:
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	h.Ready()
	return runAll(ctx, runners)
}

// runAll stops the executor first, since it needs the others while it drains.
func runAll(ctx context.Context, runners map[string]runner) error {
	group, ending := errgroup.WithContext(ctx)
	rest, stopRest := context.WithCancel(context.WithoutCancel(ctx))
	defer stopRest()
	var draining sync.WaitGroup
	for name, run := range runners {
		life, done := rest, func() {}
		if name == "executor" {
			draining.Add(1)
			life, done = ending, draining.Done
		}
		group.Go(func() error {
			defer done()
			if err := run(life); err != nil && life.Err() == nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			return nil
		})
	}
	<-ending.Done()
	draining.Wait()
	stopRest()
	return group.Wait()
}
