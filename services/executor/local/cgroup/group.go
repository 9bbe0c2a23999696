//go:build linux

package cgroup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/pkg/contract"
)

// Group is the cgroups of one box. Under v1 that is one folder in each hierarchy. Under v2 it is one
// folder with two children, for the agent and for the commands.
type Group struct {
	// Unified is set under v2.
	Unified bool
	// Folders lists all that Create makes, parents first.
	Folders []string
	// commands maps each controller to the folder that caps the commands.
	commands map[string]string
}

// Plan names a box's cgroups, and makes nothing.
func (t *Tree) Plan(name string) *Group {
	g := &Group{Unified: t.unified, commands: map[string]string{}}
	for controller, parent := range t.parents {
		dir := filepath.Join(parent, "triplane-"+name)
		g.Folders = append(g.Folders, dir)
		if t.unified {
			g.Folders = append(g.Folders, filepath.Join(dir, "agent"), filepath.Join(dir, "commands"))
			dir = filepath.Join(dir, "commands")
		}
		g.commands[controller] = dir
	}
	slices.Sort(g.Folders)
	g.Folders = slices.Compact(g.Folders)
	return g
}

// Create makes the cgroups, with no limits yet. guest is the host's id for the agent's user.
func (g *Group) Create(guest int) error {
	for _, dir := range g.Folders {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
	}
	if !g.Unified {
		return nil
	}
	box, commands := g.Folders[0], g.Folders[2]
	return errors.Join(
		write(box, "cgroup.subtree_control", "+"+strings.Join(slices.Collect(maps.Keys(g.commands)), " +")),
		// To start a command in another cgroup the agent must be able to write these two. It gets
		// no say in the limits.
		os.Chown(filepath.Join(box, "cgroup.procs"), guest, -1),
		os.Chown(filepath.Join(commands, "cgroup.procs"), guest, -1))
}

// Limit sets the limits, and comes before any command.
func (g *Group) Limit(limits contract.Resources) error {
	return errors.Join(g.capCPU(limits.CPU), g.capMemory(int64(limits.Memory)), g.capProcesses(limits.Processes))
}

func (g *Group) capCPU(cores float64) error {
	dir, ok := g.commands[cpu]
	if !ok {
		return nil
	}
	const period, leastQuota = 100_000, 1_000 // microseconds; the period is the kernel's default
	quota := max(int64(cores*period), leastQuota)
	if g.Unified {
		return write(dir, "cpu.max", fmt.Sprint(quota, period))
	}
	// v1 refuses a quota above an ancestor's, which then binds instead.
	if err := write(dir, "cpu.cfs_quota_us", fmt.Sprint(quota)); !errors.Is(err, unix.EINVAL) {
		return err
	}
	return nil
}

func (g *Group) capMemory(bytes int64) error {
	dir, ok := g.commands[memory]
	if !ok {
		return nil
	}
	limit := strconv.FormatInt(bytes, 10)
	if g.Unified {
		err := write(dir, "memory.swap.max", "0")
		if errors.Is(err, fs.ErrNotExist) && !hasSwap() {
			err = nil
		}
		return errors.Join(err, write(dir, "memory.max", limit))
	}
	// A new cgroup inherits its parent's choice to hang rather than be killed.
	if err := errors.Join(write(dir, "memory.limit_in_bytes", limit), write(dir, "memory.oom_control", "0")); err != nil {
		return err
	}
	if err := write(dir, "memory.memsw.limit_in_bytes", limit); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return write(dir, "memory.swappiness", "0")
}

func (g *Group) capProcesses(count int) error {
	dir, ok := g.commands[pids]
	if !ok {
		return nil
	}
	const most = 1 << 22 // the kernel has no more process ids
	count = min(count, most-1)
	if !g.Unified {
		count++ // for the agent's thread that starts the commands
	}
	return write(dir, "pids.max", strconv.Itoa(count))
}

// Open returns what the agent needs to put commands in the group: their folder under v2, and each
// hierarchy's tasks file under v1. Under v2 it also returns the folder that the agent must start in.
func (g *Group) Open() (agent *os.File, commands []*os.File, err error) {
	if g.Unified {
		if agent, err = os.Open(g.Folders[1]); err != nil {
			return nil, nil, err
		}
		dir, err := os.Open(g.Folders[2])
		if err != nil {
			agent.Close()
			return nil, nil, err
		}
		return agent, []*os.File{dir}, nil
	}
	for _, dir := range g.Folders {
		tasks, err := os.OpenFile(filepath.Join(dir, "tasks"), os.O_WRONLY, 0)
		if err != nil {
			for _, file := range commands {
				file.Close()
			}
			return nil, nil, err
		}
		commands = append(commands, tasks)
	}
	return nil, commands, nil
}

// Remove removes a group's Folders, or those of them that exist, once its processes have been killed.
func Remove(ctx context.Context, folders []string) error {
	for _, dir := range slices.Backward(folders) {
		err := unix.Rmdir(dir)
		// Rarely, the kernel is still letting go of a dead process. v1 has no event for that.
		for wait := time.Millisecond; errors.Is(err, unix.EBUSY) && wait < 2*time.Second; wait *= 2 {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(wait):
			}
			err = unix.Rmdir(dir)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("remove the cgroup %s: %w", dir, err)
		}
	}
	return nil
}
