//go:build linux && (amd64 || arm64)

package local

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/local/jail"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/sandbox/trust"
)

type driver struct {
	*Machine
	runtime Runtime
	profile placement.Profile
	spares  *spares
}

// Driver returns the driver whose boxes run under a runtime.
func (m *Machine) Driver(r Runtime) sandbox.Driver {
	p := placement.Profile{
		OS: runtime.GOOS, Arch: runtime.GOARCH, ImageVersion: m.release, ImagePaths: slices.Clone(m.host.Paths), Gaps: maps.Clone(m.cgroups.Gaps),
		Capabilities: events.Capabilities{
			Features:     []events.Feature{events.FeatureHostImage, events.FeatureSnapshots, events.FeatureDenialReports, events.FeatureBrokering, events.FeatureDrives},
			Missing:      map[events.Feature]string{},
			NetworkModes: []events.NetworkMode{events.NetworkNone, events.NetworkAllowList, events.NetworkOpen},
			Billing:      "by nobody: it uses the executor's own machine",
		},
	}
	if m.Images != nil {
		p.Features = append(p.Features, events.FeatureOCIImages)
	} else {
		p.Missing[events.FeatureOCIImages] = "there is no folder to unpack them in"
	}
	d := &driver{Machine: m, runtime: r, profile: r.Profile(p), spares: &spares{machine: m, headStart: headStart}}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.drivers = append(m.drivers, d)
	return d
}

func (d *driver) Profile() placement.Profile { return d.profile }

func (d *driver) Sweep(ctx context.Context) error { return d.journal.sweepAll(ctx, d.holds) }

func (d *driver) Create(ctx context.Context, spec sandbox.Spec) (sandbox.Box, error) {
	const tries = 5
	return d.create(ctx, spec, tries)
}

func (d *driver) create(ctx context.Context, spec sandbox.Spec, tries int) (sandbox.Box, error) {
	if err := errors.Join(ctx.Err(), spec.Check(d.profile)); err != nil {
		return nil, err
	}
	image, err := d.root(ctx, spec.Image)
	if err != nil {
		return nil, err
	}
	// Executors share the cgroup tree, and a dead one may have used the same name.
	b := &box{cell: d.newCell(spec.Name + "-" + rand.Text()[:8]), root: image}
	if err = d.start(ctx, b, spec); err == nil {
		return b, nil
	}
	left := b.Destroy(context.WithoutCancel(ctx))
	switch {
	case left != nil:
	case b.shares && errors.Is(err, sandbox.ErrTooLarge):
		spec.Base = nil // in a copy, what the layers replace makes room for them
		return d.create(ctx, spec, tries)
	case tries > 1 && b.launch.Unlucky != nil && b.launch.Unlucky(err):
		return d.create(ctx, spec, tries-1)
	}
	return nil, errors.Join(err, left)
}

func (d *driver) start(ctx context.Context, b *box, spec sandbox.Spec) error {
	config, err := d.configure(spec, b.root)
	if err != nil {
		return err
	}
	if err := d.hold(b.id, spec.Name); err != nil {
		return err
	}
	if b.launch, err = d.runtime.Launch(spec, &config); err == nil {
		spec.Layers = b.share(ctx, spec, &config)
		defer closeAll(b.launch.Files)
		err = d.house(ctx, b, spec, config)
	}
	if err != nil {
		return fmt.Errorf("create the sandbox: %w", err)
	}
	return nil
}

// house gives a box the spare cell if that suits it, and otherwise raises its own.
func (d *driver) house(ctx context.Context, b *box, spec sandbox.Spec, config jail.Config) error {
	p := plan{Frame: config.Frame, name: b.launch.Name, capabilities: b.launch.Capabilities, roots: b.root.roots}
	if b.launch.Uniform && spec.Image == nil && spec.Gateway != nil {
		defer d.spares.refill(p)
		if spare := d.spares.take(b.id); spare != nil {
			b.cell = spare
			return b.admit(ctx, spec, config.Terms)
		}
	}
	if err := b.raise(p); err != nil {
		return err
	}
	return b.admit(ctx, spec, config.Terms)
}

func (d *driver) configure(spec sandbox.Spec, image root) (jail.Config, error) {
	views, err := image.Views(spec.Filesystem)
	if err == nil {
		views, err = image.WithMounts(views, spec.Mounts)
	}
	if err != nil {
		return jail.Config{}, err
	}
	if slices.ContainsFunc(views, func(v guest.View) bool { return v.Overlay }) {
		if err := sandbox.Needs(d.profile, events.FeatureWritableImage); err != nil {
			return jail.Config{}, err
		}
	}
	g := jail.Guest{Env: image.Env, Views: views, Commands: spec.Commands, Resources: spec.Resources, Open: spec.Open}
	if spec.Gateway != nil {
		g.Env = trust.Env(g.Env)
	}
	for _, p := range image.Paths {
		if p != sandbox.Mailboxes && slices.ContainsFunc(views, func(v guest.View) bool { return layer.Within(p, v.Path) }) {
			g.Kept = append(g.Kept, p)
		}
	}
	frame := jail.Frame{Image: image.Image, LeaveRoot: d.identity.leavesRoot, Gateway: spec.Gateway != nil}
	return jail.Config{Frame: frame, Terms: jail.Terms{Guest: g}}, nil
}
