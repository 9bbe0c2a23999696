// Package desk is where callers meet the commands of an open step: it holds the latest brief, each command's
// output and input, and what is still to be reported. It runs nothing and stores nothing itself.
package desk

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/spool"
)

// Desk belongs to one assignment, which has at most one sandbox for an open step. It is safe for concurrent use.
type Desk struct {
	mu sync.Mutex
	// changed is closed, and replaced, whenever anything below is.
	changed chan struct{}

	brief work.Brief
	// enforced is the latest revision whose network is in force.
	enforced int
	// commands have started, and their ends are not logged. first and taken are the first and the last to start.
	commands     map[int]*Command
	first, taken int
	active       time.Time
	// occupied is set while something runs that is no command, and held once no more are to start.
	occupied, held, over bool

	ledger
}

// New returns an empty desk.
func New() *Desk { return &Desk{changed: make(chan struct{}), commands: map[int]*Command{}} }

func (d *Desk) update(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
	close(d.changed)
	d.changed = make(chan struct{})
}

// await returns once holds does, which it calls with the lock held, or reports false when ctx ends first.
func (d *Desk) await(ctx context.Context, holds func() bool) bool {
	for {
		d.mu.Lock()
		done, changed := holds(), d.changed
		d.mu.Unlock()
		if done {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// Hear takes a brief, unless it has a later one.
func (d *Desk) Hear(b work.Brief) {
	d.update(func() {
		if b.Revision > d.brief.Revision {
			d.brief = b
		}
	})
}

// Touch counts as activity.
func (d *Desk) Touch() { d.update(func() { d.active = time.Now() }) }

// Occupy keeps the sandbox from being idle, until done is called.
func (d *Desk) Occupy() (done func()) {
	d.update(func() { d.occupied = true })
	return func() { d.update(func() { d.occupied, d.active = false, time.Now() }) }
}

// Hold leaves the commands that have not started to the next sandbox.
func (d *Desk) Hold() { d.update(func() { d.held = true }) }

// HoldIfIdle is Hold, unless there has been activity after a time.
func (d *Desk) HoldIfIdle(since time.Time) (held bool) {
	d.update(func() {
		held = !d.active.After(since)
		d.held = d.held || held
	})
	return held
}

// State is what the owner of the sandbox acts on.
type State struct {
	Brief work.Brief
	// Running says that something runs which is not in the background, and Busy that or that a command is to start.
	Running, Busy bool
	// Active is the last activity.
	Active time.Time
	// Changed is closed when the state may be another.
	Changed <-chan struct{}
}

// State returns the present one.
func (d *Desk) State() State {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, waits := d.next()
	running := d.occupied
	for _, c := range d.commands {
		running = running || c.end == nil && (c.Exec == nil || !c.Exec.Background)
	}
	return State{Brief: d.brief, Running: running, Busy: running || waits, Active: d.active, Changed: d.changed}
}

// Enforced notes that the network of a revision is in force.
func (d *Desk) Enforced(revision int) {
	d.mu.Lock()
	known := d.enforced >= revision
	d.mu.Unlock()
	if !known {
		d.update(func() { d.enforced = revision })
	}
}

func (d *Desk) next() (events.CommandStatus, bool) {
	for _, c := range d.brief.Commands {
		if c.Number > d.taken {
			return c, true
		}
	}
	return events.CommandStatus{}, false
}

// Take waits for the next command, and gives each only once. None starts under a wider network than it was sent
// under, or after a stop. It returns nil when ctx ends. The caller must Finish the command.
func (d *Desk) Take(ctx context.Context, output func() *spool.Spool) (c *Command) {
	d.await(ctx, func() bool {
		sent, ok := d.next()
		if o := d.brief.Opening; !ok || ctx.Err() != nil || d.held || o.Stopping || o.Closed || d.enforced < d.brief.Revision {
			return false
		}
		c = newCommand(d, sent, output)
		d.commands[c.Number], d.taken, d.active = c, c.Number, time.Now()
		d.first = cmp.Or(d.first, c.Number)
		return true
	})
	if c != nil {
		d.update(func() {})
	}
	return c
}

// Close tells every caller, now and later, to look in the log.
func (d *Desk) Close() {
	d.update(func() {
		d.over = true
		for n := range d.commands {
			d.forget(n)
		}
	})
}

func (d *Desk) forget(n int) {
	if c := d.commands[n]; c != nil {
		c.Stdout.Discard()
		c.Stderr.Discard()
		delete(d.commands, n)
	}
}

// find waits for a command to start. It returns neither if ctx ends first.
func (d *Desk) find(ctx context.Context, n int) (c *Command, gone bool) {
	d.await(ctx, func() bool {
		c = d.commands[n]
		next, waits := d.next()
		gone = c == nil && (d.over || n <= d.taken || n <= d.brief.Sent && (!waits || n < next.Number))
		return c != nil || gone
	})
	if c != nil {
		d.mu.Lock()
		d.active = time.Now()
		d.mu.Unlock()
	}
	return c, gone
}
