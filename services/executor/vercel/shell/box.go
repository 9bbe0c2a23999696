package shell

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/services/executor/guest"
	"github.com/triplane-run/triplane/services/executor/local/rootfs"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// ImagePaths are the top folders of a machine's image where nothing can be made writable. Its other folders are seen
// too, unless a writable path covers them.
var ImagePaths = []string{"/bin", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/opt", "/proc", "/sbin", "/sys", "/triplane", "/usr", "/vercel"}

// Share is a folder of the machine that the guest sees at the same path. It is in no layer.
type Share struct {
	Path     string
	Writable bool
}

// Plan is a box that has been found possible, before any machine is paid for.
type Plan struct {
	spec   sandbox.Spec
	shares []Share
	*layout
}

// NewPlan reads a spec's layers, and fails as [sandbox.Driver.Create] does. The caller gives the box a machine
// of the spec's cpu and memory.
func NewPlan(spec sandbox.Spec, shares []Share) (*Plan, error) {
	image := rootfs.Image{Paths: slices.Clone(ImagePaths)}
	for _, share := range shares {
		image.Paths = append(image.Paths, share.Path)
	}
	views, err := image.Views(spec.Filesystem)
	if err == nil {
		views, err = image.WithMounts(views, spec.Mounts)
	}
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(views, func(a, b guest.View) int { return cmp.Compare(a.Path, b.Path) })
	l, err := layOut(disksOf(int64(spec.Resources.Disk), roomIn(spec), views), views, spec.Layers)
	return &Plan{spec: spec, shares: shares, layout: l}, err
}

// roomIn is the most that any one disk gets. Files lie in memory, and a machine that they filled would kill its own
// services, where this way the job's write fails.
func roomIn(spec sandbox.Spec) int64 {
	const reserve = 512 << 20
	memory := int64(spec.Resources.Memory)
	return max(memory-reserve, memory/2)
}

// script is the steps by which the first process builds the box.
func (p *Plan) script() []byte {
	var steps []string
	step := func(words ...string) { steps = append(steps, quote(words...)) }
	for i, d := range p.disks {
		step("disk", strconv.Itoa(i), fmt.Sprint(d.size), fmt.Sprint(d.files()))
	}
	steps = append(steps, "unpack", "image", "devices")
	writable := []string{"seal"}
	for _, view := range p.views {
		steps = append(steps, `show "$disks"/`+quote(place(p.disks.holder(view.Path), view.Path), view.Path))
		if view.Writable {
			writable = append(writable, view.Path)
		}
	}
	for _, share := range p.shares {
		if step("show", share.Path, share.Path); share.Writable {
			step("own", share.Path)
			writable = append(writable, share.Path)
		}
	}
	step(writable...)
	step("kernel", fmt.Sprint(roomIn(p.spec)))
	return []byte(strings.Join(steps, "\n"))
}

// Box is all of a [sandbox.Box] but Destroy, since it ends with its machine.
type Box struct {
	machine   Machine
	disks     disks
	views     []guest.View
	processes int
	open      bool
	// base is the scripts' folder, and holder the process that has the box's namespaces.
	base   string
	holder int
	env    map[string]string
	lease  lease
	calls  atomic.Int64

	// life ends with Close, and its cause says why.
	life    context.Context
	end     context.CancelCauseFunc
	working sync.WaitGroup

	// crowd is shared to start a command, and held to kill them all.
	crowd sync.RWMutex
	// purges counts the times that all were killed. live is set if a command was started since the last.
	purges atomic.Int64
	live   atomic.Bool

	// still is held to read files that must not move meanwhile, and shared by whatever might move one.
	still     sync.RWMutex
	comparing sync.Mutex
	baseline  []tree

	mu sync.Mutex
	// litter lists the calls whose files can go.
	litter []string
}

// Boot builds the box in a machine. If the executor falls silent, the machine kills the box's commands by itself, once
// the lease is over by grace.
func (p *Plan) Boot(ctx context.Context, m Machine, grace time.Duration) (*Box, error) {
	b := &Box{
		machine: m, disks: p.disks, views: p.views, processes: p.spec.Resources.Processes, open: p.spec.Open,
		base: "/tmp/triplane-" + rand.Text()[:12], lease: lease{heldUntil: p.spec.HeldUntil, grace: grace},
	}
	b.life, b.end = context.WithCancelCause(context.Background())
	group, both := errgroup.WithContext(ctx)
	group.Go(func() error { return b.readEnv(both) })
	group.Go(func() error { return b.build(both, p) })
	err := group.Wait()
	if err == nil {
		b.working.Go(b.keepLease)
		err = b.takeBaseline(ctx)
	}
	if err != nil {
		b.Close(err)
		return nil, cmp.Or(ctx.Err(), err)
	}
	return b, nil
}

func (b *Box) build(ctx context.Context, p *Plan) error {
	c, done := b.newCall(ctx, b.room(func(disk) bool { return true }))
	defer done()
	if err := p.archive(c); err != nil {
		return err
	}
	c.endPart()
	c.attach("plan", p.script())
	c.pending = append(c.pending, File{Path: b.base + "/box.sh", Content: library()})
	granted := time.Until(b.lease.deadline())
	running, err := c.start(fmt.Sprint("boot ", ticks(granted)), false)
	if err != nil {
		return err
	}
	asked := time.Now()
	words, err := firstLine(c.ctx, errHeard, running.Follow)
	switch {
	case errors.Is(err, fs.ErrPermission), errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the machine does not let root build a sandbox: %v", err) //nolint:errorlint // It is not the job's fault.
	case err != nil:
		return err
	case words[0] == "lacks":
		return fmt.Errorf("the contract %w in an image that lacks %.300s: install coreutils, findutils, grep, gzip, tar and util-linux in it",
			sandbox.ErrUnenforceable, strings.Join(words[1:], ", "))
	}
	if _, err := fmt.Sscanf(strings.Join(words, " "), "ready %d %d", &b.holder, &b.lease.uptime); err != nil {
		return fmt.Errorf("the sandbox began with %.100q", words)
	}
	b.lease.epoch, b.lease.sent = time.Now(), asked.Add(granted)
	return nil
}

// machineOnly are variables that describe the machine's own user, or its shell.
var machineOnly = []string{"_", "HOSTNAME", "LOGNAME", "MAIL", "OLDPWD", "PWD", "SHELL", "SHLVL", "TERM", "USER"}

// readEnv learns the image's variables from its ordinary user, since sudo drops them.
func (b *Box) readEnv(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	words, err := b.reply(ctx, Program{Argv: []string{"sh", "-c", `echo "env $(env -0 | base64 -w0)"`}})
	if err != nil {
		return err
	}
	list, err := base64.StdEncoding.DecodeString(strings.Join(words[1:], ""))
	if err != nil {
		return fmt.Errorf("read the image's variables: %w", err)
	}
	b.env = map[string]string{"LANG": "C.UTF-8", "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	for variable := range strings.SplitSeq(string(list), "\x00") {
		if name, value, ok := strings.Cut(variable, "="); ok {
			b.env[name] = value
		}
	}
	// The provider's own may hold a token.
	maps.DeleteFunc(b.env, func(name, _ string) bool {
		return slices.Contains(machineOnly, name) || strings.HasPrefix(name, "VERCEL_")
	})
	b.env["HOME"] = sandbox.Home
	return nil
}

// room adds up the sizes of some disks.
func (b *Box) room(counts func(disk) bool) (size int64) {
	for _, d := range b.disks {
		if counts(d) {
			size += min(d.size, largest)
		}
	}
	return size
}

func (b *Box) writableRoom() int64 { return b.room(func(d disk) bool { return d.writable }) }

// bound returns a context that also ends with the box.
func (b *Box) bound(parent context.Context) (ctx context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(parent)
	if err := context.Cause(b.life); err != nil {
		cancel(err)
	}
	stop := context.AfterFunc(b.life, func() { cancel(context.Cause(b.life)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// Close makes every call fail with the cause, now and later. It leaves the machine as it is.
func (b *Box) Close(cause error) {
	b.end(cause)
	b.working.Wait()
}
