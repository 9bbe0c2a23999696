//go:build linux && (amd64 || arm64)

package native

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/local/cgroup"
	"github.com/triplane-run/triplane/services/executor/local/jail"
	"github.com/triplane-run/triplane/services/executor/local/rootfs"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/sandbox/trust"
)

// Init must be the first call in main, and in TestMain. In a process that a Driver started as a guest
// agent it does that work, and never returns.
func Init() {
	if len(os.Args) == 0 || os.Args[0] != jail.Name || os.Getpid() != 1 {
		return
	}
	if err := jail.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Driver implements [sandbox.Driver].
type Driver struct {
	image    rootfs.Image
	identity identity
	cgroups  *cgroup.Tree
	journal  journal
	kernel   string
	release  string
	roots    func() trust.Roots

	mu sync.Mutex
	// open maps the id of each box that is being made or used to its name.
	open map[string]string
}

// New returns a driver, or says why this machine cannot confine a guest and how to change that.
func New(options Options) (*Driver, error) {
	if options.Dir == "" {
		return nil, errors.New("the native driver needs a folder for its journal")
	}
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return nil, err
	}
	d := &Driver{kernel: unix.ByteSliceToString(system.Release[:]), release: rootfs.Version(), open: map[string]string{}}
	var err error
	if d.identity, err = chooseIdentity(); err != nil {
		return nil, err
	}
	if err := probe(d.identity); err != nil {
		return nil, err
	}
	if d.journal, err = openJournal(options.Dir); err != nil {
		return nil, err
	}
	if d.image, err = rootfs.Host(options.Folders, append([]string{options.Dir}, options.Hide...)); err != nil {
		return nil, err
	}
	d.cgroups, d.roots = cgroup.Find(), sync.OnceValue(rootfs.Roots)
	return d, nil
}

// Profile implements [sandbox.Driver].
func (d *Driver) Profile() fleet.Profile {
	return fleet.Profile{
		Driver: "native", Isolation: contract.Namespace, Runtime: "linux " + d.kernel, OS: runtime.GOOS, Arch: runtime.GOARCH,
		ImageVersion: d.release, ImagePaths: slices.Clone(d.image.Paths), Gaps: maps.Clone(d.cgroups.Gaps),
	}
}

// Create implements [sandbox.Driver].
func (d *Driver) Create(ctx context.Context, spec sandbox.Spec) (sandbox.Box, error) {
	if err := errors.Join(ctx.Err(), d.check(spec)); err != nil {
		return nil, err
	}
	views, err := guest.Views(spec.Filesystem, d.image.Paths)
	if err != nil {
		return nil, err
	}
	// Executors share the cgroup tree, and a dead one may have used the same name.
	id := spec.Name + "-" + rand.Text()[:8]
	if err := d.hold(id, spec.Name); err != nil {
		return nil, err
	}
	b := &box{driver: d, id: id, group: d.cgroups.Plan(id)}
	if err = b.start(spec); err == nil {
		err = b.prepare(ctx, spec.Layers, views)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("create the sandbox: %w", err), b.Destroy(context.WithoutCancel(ctx)))
	}
	return b, nil
}

func (d *Driver) check(spec sandbox.Spec) error {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"
	if spec.Name == "" || len(spec.Name) > 200 || strings.Trim(spec.Name, alphabet) != "" {
		return fmt.Errorf("the sandbox name %q must be 1 to 200 letters, digits and hyphens", spec.Name)
	}
	if spec.HeldUntil == nil {
		return errors.New("a sandbox needs a lease")
	}
	r := spec.Resources
	for resource, set := range map[string]bool{"cpu": r.CPU > 0, "memory": r.Memory > 0, "processes": r.Processes > 0, "disk": r.Disk > 0} {
		switch reason, gap := d.cgroups.Gaps[resource]; {
		case set && gap:
			return fmt.Errorf("cannot limit %s: %s", resource, reason)
		case !set && !gap:
			return fmt.Errorf("a sandbox needs a limit on %s", resource)
		}
	}
	return nil
}

func (d *Driver) hold(id, name string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if slices.Contains(slices.Collect(maps.Values(d.open)), name) {
		return fmt.Errorf("a sandbox named %s is already open", name)
	}
	d.open[id] = name
	return nil
}

func (d *Driver) holds(id string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.open[id] != ""
}

func (d *Driver) letGo(id string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.open, id)
}

// Sweep implements [sandbox.Driver].
func (d *Driver) Sweep(ctx context.Context) error {
	ids, err := d.journal.list()
	for _, id := range ids {
		if !d.holds(id) {
			err = errors.Join(err, d.journal.sweep(ctx, id))
		}
	}
	return err
}
