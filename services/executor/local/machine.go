//go:build linux && (amd64 || arm64)

package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/images"
	"github.com/triplane-run/triplane/services/executor/local/cgroup"
	"github.com/triplane-run/triplane/services/executor/local/rootfs"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/sandbox/trust"
)

// Machine is this machine, as a place for boxes. Its drivers share one journal and one cache of images.
type Machine struct {
	// Kernel is the release of Linux.
	Kernel string
	// Images is nil if the options name no cache.
	Images *images.Cache

	dir       string
	host      rootfs.Image
	release   string
	roots     func() trust.Roots
	identity  identity
	cgroups   *cgroup.Tree
	journal   journal
	spareLife time.Duration

	mu sync.Mutex
	// open maps the id of each box that is being made or used to its name.
	open    map[string]string
	drivers []*driver
}

// Open returns the machine, or says why it cannot confine a guest and how to change that.
func Open(options Options) (*Machine, error) {
	if options.Dir == "" {
		return nil, errors.New("the local drivers need a folder for their journal")
	}
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return nil, err
	}
	m := &Machine{
		Kernel: unix.ByteSliceToString(system.Release[:]), dir: options.Dir, release: rootfs.Version(), spareLife: options.SpareLife,
		open: map[string]string{},
	}
	var err error
	if m.identity, err = chooseIdentity(); err != nil {
		return nil, err
	}
	if err := probe(m.identity); err != nil {
		return nil, err
	}
	if m.journal, err = openJournal(options.Dir); err != nil {
		return nil, err
	}
	hide := append([]string{options.Dir}, options.Hide...)
	if cache := options.Images; cache.Dir != "" {
		cache.UID, cache.GID = m.identity.uid, m.identity.gid
		m.Images, hide = images.New(cache), append(hide, cache.Dir)
	}
	if m.host, err = rootfs.Host(options.Folders, hide); err != nil {
		return nil, err
	}
	m.cgroups, m.roots = cgroup.Find(), sync.OnceValue(rootfs.HostRoots)
	return m, nil
}

// Close removes the jails that were started ahead, and starts no more. It leaves boxes alone.
func (m *Machine) Close() {
	m.mu.Lock()
	drivers := slices.Clone(m.drivers)
	m.mu.Unlock()
	for _, d := range drivers {
		d.spares.close()
	}
}

// root is the image of one box.
type root struct {
	rootfs.Image
	roots   func() trust.Roots
	release func()
}

func (m *Machine) root(ctx context.Context, image *sandbox.Image) (root, error) {
	if image == nil {
		return root{Image: m.host, roots: m.roots, release: func() {}}, nil
	}
	tree, err := m.Images.Hold(ctx, image)
	if err != nil {
		return root{}, err
	}
	plan, own := rootfs.Unpacked(tree.Dir, tree.Env)
	r := root{Image: plan, roots: func() trust.Roots { return own }, release: tree.Release}
	if own.None() {
		r.roots = m.roots
	}
	return r, nil
}

func (m *Machine) hold(id, name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if slices.Contains(slices.Collect(maps.Values(m.open)), name) {
		return fmt.Errorf("a sandbox named %s is already open", name)
	}
	m.open[id] = name
	return nil
}

func (m *Machine) holds(id string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.open[id] != ""
}

func (m *Machine) letGo(id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.open, id)
}

// Sweep removes the boxes that a dead executor left in the folder of its Machine. It needs no working driver.
func Sweep(ctx context.Context, dir string) error {
	err := journalIn(dir).sweepAll(ctx, func(string) bool { return false })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
