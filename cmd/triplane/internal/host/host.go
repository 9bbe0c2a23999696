// Package host runs services in this process: one of them, or all of them with NATS. Even together they
// share nothing but NATS and the stores, so what a laptop runs is what a cluster runs.
package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"time"

	"github.com/rs/zerolog"

	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/natsd"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/cleanup"
	"github.com/triplane-run/triplane/services/executor"
	"github.com/triplane-run/triplane/services/scheduler"
)

// Host is a process's settings.
type Host struct {
	Data   datadir.Dir
	Config *config.Config
	Log    zerolog.Logger
	// Listen and NATSListen are addresses, or empty.
	Listen, NATSListen string
	// NATSConfig is the embedded server's config file, in place of the one that Config names.
	NATSConfig string
	// Token guards Listen in place of the directory's own.
	Token string
	// MetricsListen is where health and metrics are served, if anywhere.
	MetricsListen string
	// Pool, Slots and Drain are the executor's.
	Pool  string
	Slots int
	Drain time.Duration
	// Background makes Up exit once it has no client and no work.
	Background bool
	// Ready is called once the services run.
	Ready func()

	// nats is set while this process runs the server.
	nats      *natsd.Server
	watch     watch
	noSandbox error
	workshop  func() (*workshop, error)
	// stamp is that of the drivers of this process's executor.
	stamp string
	idler *idler
	porch *porch
	// borrower is this process's executor, for `run --secret` alone.
	borrower *executor.Executor
}

// A service is started in two steps: what can fail happens before any of them takes work.
type (
	starter func(context.Context, *bus.Bus, *stores.Set) (runner, error)
	runner  func(context.Context) error
)

// Services lists the five, in the order that they start. Intake is last, so that whoever reaches it finds
// the others ready.
var Services = []string{"scheduler", "evidence", "cleanup", "executor", "intake"}

func (h *Host) start(ctx context.Context, service string, b *bus.Bus) (runner, error) {
	files, err := h.stores(service, b)
	if err != nil {
		return nil, err
	}
	run, err := map[string]starter{
		"scheduler": h.scheduler, "evidence": h.evidence, "cleanup": h.cleanup, "executor": h.executor, "intake": h.intake,
	}[service](ctx, b, files)
	if err == nil {
		err = bus.Serve(b, work.AliveSubject(service), func(struct{}) struct{} { return struct{}{} })
	}
	h.watch.add(service, b)
	return run, err
}

func (h *Host) scheduler(_ context.Context, b *bus.Bus, files *stores.Set) (runner, error) {
	return func(ctx context.Context) error { return scheduler.Run(ctx, b, h.Config, files) }, nil
}

func (h *Host) cleanup(_ context.Context, b *bus.Bus, files *stores.Set) (runner, error) {
	return func(ctx context.Context) error { return cleanup.Run(ctx, b, h.Config, files) }, nil
}

// owner names the account that runs the server.
func owner() string {
	id := strconv.Itoa(os.Getuid())
	if me, err := user.LookupId(id); err == nil {
		return me.Username
	}
	return "uid " + id
}

func (h *Host) prepare() error {
	if err := errors.Join(h.checkListen(), h.checkNATS()); err != nil {
		return err
	}
	if h.Slots < 1 {
		return events.Refuse(events.Invalid, "--slots must be at least 1")
	}
	return h.Data.Prepare()
}

func (h *Host) taken(what string) error {
	return fmt.Errorf("%s is already running on the data directory %s", what, h.Data)
}

// announce tells other processes of a listener: clients where to find it, and gateways to keep away.
func (h *Host) announce(address, note, url string) (vacate func(), err error) {
	if err := h.Data.Note(note, url); err != nil {
		return nil, err
	}
	return h.Data.Occupy(address)
}

// lock allows for a command that holds the lock for an instant, to see whether anybody does.
func (h *Host) lock(ctx context.Context, name datadir.Lock) (unlock func(), err error) {
	for range 25 {
		if unlock, err = h.Data.Lock(name, datadir.TryExclusive); !errors.Is(err, datadir.ErrHeld) || !bus.Pause(ctx, 20*time.Millisecond) {
			break
		}
	}
	return unlock, err
}
