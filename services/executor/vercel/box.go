package vercel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/triplane-run/triplane/internal/vercelapi"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/vercel/firewall"
	"github.com/triplane-run/triplane/services/executor/vercel/shell"
)

var errDestroyed = errors.New("the sandbox was destroyed")

// box is one VM. Every call names that VM, so if Vercel replaces it they fail, and none meets an empty disk.
type box struct {
	*shell.Box
	driver *Driver
	name   string
	entry  entry
	vm     *vercelapi.VM
	origin events.RemoteSandbox

	// life ends with Destroy.
	life    context.Context
	end     context.CancelFunc
	keeping sync.WaitGroup

	setting sync.Mutex

	destroying      sync.Mutex
	released, final bool
}

var _ sandbox.Remote = (*box)(nil)

func newBox(d *Driver, name string, e entry) *box {
	b := &box{driver: d, name: name, entry: e}
	b.life, b.end = context.WithCancel(context.Background())
	return b
}

func (b *box) start(ctx context.Context, spec sandbox.Spec, plan *shell.Plan, request vercelapi.CreateRequest) error {
	o := b.driver.options
	made, err := b.driver.boot(ctx, request)
	if err != nil {
		return err
	}
	switch session := made.Session; {
	case !allows(spec.Regions, session.Region):
		return fmt.Errorf("the sandbox came up in Vercel's region %s, which the contract does not allow", session.Region)
	case session.VCPUs != request.Resources.VCPUs:
		return fmt.Errorf("the sandbox came up with %d vCPUs, and not %d", session.VCPUs, request.Resources.VCPUs)
	}
	b.vm = o.Client.VM(made.Session.ID)
	b.origin = events.RemoteSandbox{
		Provider: "vercel", Sandbox: b.name, VM: b.vm.ID, Region: made.Session.Region, Image: cmp.Or(made.Sandbox.Image, o.Runtime), Snapshot: o.Snapshot,
	}
	for _, drive := range o.Drives {
		b.origin.Drives = append(b.origin.Drives, drive.Name+":"+drive.Path+":"+string(drive.mount().Mode))
	}
	b.keeping.Go(func() { b.keepAlive(spec.HeldUntil) })
	if b.Box, err = plan.Boot(ctx, machine{b.vm}, o.Grace); err != nil {
		return fmt.Errorf("prepare the Vercel sandbox %s: %w", b.name, err)
	}
	return nil
}

// keepAlive moves the VM's timeout on while the lease holds. That timeout runs from boot, whatever the VM does, so a
// short one is what stops the VM of an executor that has died.
func (b *box) keepAlive(heldUntil func() time.Time) {
	o, booted := b.driver.options, time.Now()
	ticker := time.NewTicker(o.Reserve / 5)
	defer ticker.Stop()
	for life := o.life(0); life < o.Plan.LongestRun; {
		select {
		case <-b.life.Done():
			return
		case <-ticker.C:
		}
		if !time.Now().Before(heldUntil()) {
			continue
		}
		wanted := o.life(time.Since(booted))
		if o.Plan.LongestRun-wanted < time.Second {
			wanted = o.Plan.LongestRun // no later step could be so small
		}
		trying, cancel := context.WithTimeout(b.life, o.Reserve/2)
		if _, err := b.vm.ExtendTo(trying, wanted); err == nil { // otherwise the next tick tries again
			life = wanted
		}
		cancel()
	}
}

func (b *box) Origin() events.RemoteSandbox { return b.origin }

func (b *box) SetNetwork(ctx context.Context, n sandbox.Network) error {
	policy, err := firewall.Translate(n)
	if err != nil {
		return err
	}
	// One at a time, or a wider policy's second try could land after a narrower one.
	b.setting.Lock()
	defer b.setting.Unlock()
	if err := b.vm.SetPolicy(ctx, policy); err != nil {
		return fmt.Errorf("set the sandbox's network policy: %w", err)
	}
	return nil
}

func (b *box) Destroy(ctx context.Context) error {
	b.destroying.Lock()
	defer b.destroying.Unlock()
	b.end()
	if b.Box != nil {
		b.Close(errDestroyed)
	}
	b.keeping.Wait()
	if b.final {
		return nil
	}
	// Whatever cannot be removed now is left to Sweep, after which the name may be another box's.
	if b.released && !b.driver.hold(b.name) {
		return fmt.Errorf("the Vercel sandbox %s is being swept, or has been made again", b.name)
	}
	defer b.driver.letGo(b.name)
	err := b.driver.remove(ctx, b.name, b.entry)
	b.released, b.final = true, err == nil
	return err
}
