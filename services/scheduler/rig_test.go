package scheduler

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// rig is real schedulers on a real server. Its executors make no sandboxes: each holds a job until the test
// ends it, so that a test decides when a slot comes free. e2e/placement has the real ones.
type rig struct {
	t      *testing.T
	bus    *bus.Bus
	config *config.Config
	logs   *joblog.Log
	server *bustest.Server
	files  *stores.Set
	// starts has each job that an executor got.
	starts chan started
}

type started struct {
	job  events.Ref
	pool string
	// end reports that the job's first step passed, and frees the slot.
	end func()
}

func newRig(t *testing.T, schedulers int) *rig {
	t.Parallel()
	server, files := bustest.Start(t), stores.Local(t.TempDir(), t.TempDir())
	r := &rig{t: t, server: server, files: files, bus: server.Connect(), starts: make(chan started, 1000), config: &config.Config{
		Pools:   map[string]config.Pool{"cpu": {Region: "eu"}, "gpu": {Region: "eu", Tags: []string{"gpu"}}},
		Tenants: map[string]config.Tenant{"one": {Limits: config.Limits{RunningJobs: 1}}, "three": {Limits: config.Limits{RunningJobs: 3}}},
	}}
	r.logs = joblog.New(r.bus, files)
	for range schedulers {
		r.run(r.config)
	}
	return r
}

// run starts one more scheduler.
func (r *rig) run(c *config.Config) (stop func()) {
	b := r.server.Connect()
	return bustest.Go(r.t, func(ctx context.Context) error { return Run(ctx, b, c, r.files) })
}

// hand returns the answer of a scheduler, once one listens. Unlike Ask, it never sends again what is slow to be answered.
func hand[T any](r *rig, subject string, body T) (answer []byte) {
	r.t.Helper()
	data, err := events.Encode(body)
	require.NoError(r.t, err)
	r.eventually("a reader of "+subject, func() (handled bool) {
		answer, handled = r.bus.Hand(r.t.Context(), subject, data, bustest.Patience)
		return handled
	})
	return answer
}

// refusal returns the refusal of a message that is sent just once.
func refusal[T any](r *rig, subject string, body T) *events.Error {
	r.t.Helper()
	verdict, err := events.Decode[work.Verdict](hand(r, subject, body))
	require.NoError(r.t, err)
	return verdict.Refusal
}

func (r *rig) ask(ref events.Ref, request events.Request) {
	r.t.Helper()
	request.ID = events.NewID()
	verdict, err := bus.Ask(r.t.Context(), r.bus, bus.InboxSubject(ref), request)
	require.NoError(r.t, err)
	require.Nil(r.t, verdict.Refusal)
}

// submit sends a job that runs a command and then waits for a signal.
func (r *rig) submit(tenant string, requires ...string) events.Ref {
	r.t.Helper()
	spec := contract.Job{
		Steps:    []contract.Step{{Name: "run", Run: contract.Command{Shell: "true"}}, {Name: "wait", WaitFor: "go"}},
		Contract: &contract.Contract{Execution: contract.ExecutionPlane{Requires: requires}},
	}
	ref := events.Ref{Tenant: tenant, ID: events.NewID()}
	r.ask(ref, events.Request{Submit: &events.Submission{Job: spec.WithDefaults()}})
	return ref
}

// queue submits a job, and waits until it says that it is queued for a reason.
func (r *rig) queue(reason events.Reason, tenant string, requires ...string) events.Ref {
	r.t.Helper()
	ref := r.submit(tenant, requires...)
	r.awaitReason(ref, reason)
	return ref
}

func (r *rig) awaitReason(ref events.Ref, reason events.Reason) {
	r.t.Helper()
	r.eventually(string(reason), func() bool { return r.load(ref).Status().Reason == reason })
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(bustest.Patience); !holds(); time.Sleep(2 * time.Millisecond) {
		require.True(r.t, time.Now().Before(deadline), "waited in vain for %s", what)
	}
}

func (r *rig) load(ref events.Ref) job.Job {
	r.t.Helper()
	head, err := r.logs.Load(r.t.Context(), ref)
	require.NoError(r.t, err)
	return head.Job
}

func (r *rig) next() started {
	r.t.Helper()
	return bustest.Receive(r.t, r.starts)
}

type executor struct {
	*rig
	mu      sync.Mutex
	lease   fleet.Lease
	offered sync.Map
}

func (r *rig) executor(pool string, slots int) *executor {
	r.t.Helper()
	name := pool + "-" + events.NewID()
	e := &executor{rig: r, lease: fleet.Lease{
		Executor: name, Host: name, Pool: pool, Region: "eu", Tags: r.config.Pools[pool].Tags,
		Drivers: []fleet.Profile{{Driver: "native", Isolation: contract.Namespace}}, Slots: slots, Room: fleet.Room{Free: slots},
		Clustered: true, // for the longer lease, since no test waits for a lapse
	}}
	require.NoError(r.t, bus.Serve(r.bus, fleet.OfferSubject(name), e.consider))
	require.NoError(r.t, fleet.Renew(r.t.Context(), r.bus, e.announce(0)))
	fleet.Tell(r.bus, fleet.News{})
	bustest.Go(r.t, func(ctx context.Context) error {
		for bus.Pause(ctx, time.Second) {
			_ = fleet.Renew(ctx, r.bus, e.announce(0)) // fails only as the test ends
		}
		return nil
	})
	return e
}

// announce returns the lease after a change in the free slots.
func (e *executor) announce(change int) fleet.Lease {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.lease.Room = fleet.Room{Free: e.lease.Room.Free + change, Serial: e.lease.Room.Serial + 1}
	return e.lease
}

func (e *executor) consider(item work.Item) fleet.Reply {
	lease := e.announce(-1)
	free := func() fleet.Room {
		room := e.announce(1).Room
		fleet.Tell(e.bus, fleet.News{Executor: lease.Executor, Room: room})
		return room
	}
	if lease.Room.Free < 0 {
		return fleet.Reply{Room: e.announce(1).Room}
	}
	order := e.report(item.Job, work.Report{Turn: item.Turn, Claim: &events.Attempt{Executor: lease.Executor, Driver: item.Driver}})
	if order == nil || !e.isFirst(item) {
		return fleet.Reply{Claimed: true, Room: free()}
	}
	e.starts <- started{job: item.Job, pool: lease.Pool, end: func() {
		run := &events.Run{Stage: events.StageStep, Name: "run", Try: 1, Epoch: 1}
		assert.Nil(e.t, e.report(item.Job, work.Report{Turn: order.Turn, Progress: &work.Progress{Executor: lease.Executor, Run: run, Clear: true}}))
		free()
	}}
	return fleet.Reply{Claimed: true, Taken: true, Room: e.announce(0).Room}
}

// isFirst is false for a job that two schedulers offered at once.
func (e *executor) isFirst(item work.Item) bool {
	_, twice := e.offered.LoadOrStore(item.Subject(), true)
	return !twice
}

func (e *executor) report(ref events.Ref, report work.Report) *work.Order {
	verdict, _ := bus.Ask(e.t.Context(), e.bus, bus.ProgressSubject(ref), report) // fails only as the test ends
	return verdict.Order
}
