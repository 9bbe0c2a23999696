// Package vercel is the driver whose boxes are Vercel's microVMs. Each box has a sandbox of its own, which boots once:
// it is never persistent, and never resumed, so that a job's files have one home, its checkpoints.
package vercel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/vercelapi"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/vercel/shell"
)

// Driver implements [sandbox.Driver]. Its boxes are each a [sandbox.Remote].
type Driver struct {
	options Options
	profile fleet.Profile
	journal journal

	sweeping sync.Mutex

	mu sync.Mutex
	// held has the name of each sandbox that is being made, used or swept.
	held map[string]bool
}

// New makes no request.
func New(options Options) (*Driver, error) {
	options = options.withDefaults()
	if err := options.check(); err != nil {
		return nil, err
	}
	return &Driver{options: options, profile: profileOf(options), journal: journalIn(options.Dir), held: map[string]bool{}}, nil
}

// Profile implements [sandbox.Driver].
func (d *Driver) Profile() fleet.Profile { return d.profile }

// Create implements [sandbox.Driver].
func (d *Driver) Create(ctx context.Context, spec sandbox.Spec) (sandbox.Box, error) {
	if err := errors.Join(ctx.Err(), d.check(spec)); err != nil {
		return nil, err
	}
	plan, err := shell.NewPlan(spec, d.options.shares())
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return nil, err
	}
	request := d.request(spec)
	if !d.hold(request.Name) {
		return nil, fmt.Errorf("a sandbox named %s is already open", spec.Name)
	}
	b := newBox(d, request.Name, entry{Project: d.project(), Tags: request.Tags})
	if err = d.journal.record(b.name, b.entry); err == nil {
		err = b.start(ctx, spec, plan, request)
	}
	if err == nil {
		return b, nil
	}
	if errors.Is(err, vercelapi.ErrNameTaken) {
		defer d.letGo(b.name)
		return nil, errors.Join(err, d.journal.forget(b.name)) // it is somebody else's
	}
	tidying, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	if left := b.Destroy(tidying); left != nil && !errors.Is(left, vercelapi.ErrRefused) { // that would say the same twice
		err = errors.Join(err, left)
	}
	return nil, err
}

func (d *Driver) check(spec sandbox.Spec) error {
	if err := spec.Check(d.profile); err != nil {
		return err
	}
	if cpu, memory := spec.Resources.CPU, spec.Resources.Memory; !isMachine(cpu, memory) || cpu > d.profile.Largest.CPU {
		return fmt.Errorf("%v CPUs and %s of memory %w on Vercel, whose VMs have 1 or an even number of CPUs, up to %v on this plan, with 2GiB each",
			cpu, memory, sandbox.ErrUnenforceable, d.profile.Largest.CPU)
	}
	if region := d.options.Region; !allows(spec.Regions, region) {
		return fmt.Errorf("the contract's regions %w by a pool whose sandboxes run in %s", sandbox.ErrUnenforceable, region)
	}
	return nil
}

func allows(regions []string, region string) bool {
	return len(regions) == 0 || slices.Contains(regions, region)
}

// request leaves the policy at its zero value, which denies everything.
func (d *Driver) request(spec sandbox.Spec) vercelapi.CreateRequest {
	o, owner := d.options, vercelapi.Owner(spec.Owner)
	r := vercelapi.CreateRequest{
		Name: owner.Name(spec.Name), Tags: owner.Tags(), Image: o.Image, Runtime: o.Runtime,
		Timeout: vercelapi.MillisOf(o.life(0)), Resources: vercelapi.Resources{VCPUs: int(spec.Resources.CPU)}, Region: o.Region,
		FailoverRegions: slices.DeleteFunc(slices.Clone(o.FailoverRegions), func(region string) bool { return !allows(spec.Regions, region) }),
		Mounts:          map[string]vercelapi.Mount{},
	}
	if o.Snapshot != "" {
		r.Source = vercelapi.FromSnapshot(o.Snapshot)
	}
	for _, drive := range o.Drives {
		r.Mounts[drive.Path] = drive.mount()
	}
	return r
}

// boot returns a VM that runs. After an error there may be one all the same.
func (d *Driver) boot(ctx context.Context, request vercelapi.CreateRequest) (vercelapi.Instance, error) {
	o := d.options
	for _, drive := range o.Drives {
		if !drive.Writable {
			continue // one that nobody has filled would be of no use
		}
		if _, err := o.Client.EnsureDrive(ctx, drive.Name, o.Region, 0); err != nil {
			return vercelapi.Instance{}, fmt.Errorf("find the Vercel drive %s: %w", drive.Name, err)
		}
	}
	// A request that was given up could make its sandbox after the delete that follows, so it gets time to end.
	const lastWord = 30 * time.Second
	asking, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastWord, giveUp) })()
	made, err := o.Client.Create(asking, request)
	switch missing := errors.Is(err, vercelapi.ErrNotFound); {
	case o.Snapshot != "" && (errors.Is(err, vercelapi.ErrNoSnapshot) || missing && len(o.Drives) == 0):
		return made, &events.Failure{
			Reason:  events.ReasonImageUnavailable,
			Message: fmt.Sprintf("the pool's Vercel snapshot %s has expired or was deleted: take another, and name it in the pool's config (%v)", o.Snapshot, err),
		}
	case err != nil:
		return made, fmt.Errorf("create the Vercel sandbox %s: %w", request.Name, err)
	}
	return made, ctx.Err()
}

func (d *Driver) project() string { return d.options.Client.Account().Project.Value }

func (d *Driver) hold(name string) (free bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	free, d.held[name] = !d.held[name], true
	return free
}

func (d *Driver) letGo(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.held, name)
}
