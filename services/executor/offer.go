package executor

import (
	"fmt"
	"runtime/debug"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/telemetry"
	"github.com/triplane-run/triplane/internal/work"
)

// afterRefusal keeps an executor whose claims are refused from being offered the job again without pause.
const afterRefusal = 100 * time.Millisecond

// consider claims a job that a scheduler offers, if there is a slot for it.
func (e *Executor) consider(item work.Item) fleet.Reply {
	// A refusal is dated from before it, so that it does not hide the news of a slot that has come free since.
	none := e.room()
	if none.Has(item.Driver) {
		none.Free = 0 // whatever the cause, it is not one that leaves room for another driver's jobs
	}
	a := e.accept(item)
	if a == nil {
		return fleet.Reply{Room: none}
	}
	<-a.claimed
	return fleet.Reply{Claimed: true, Taken: a.taken, Room: e.room()}
}

// accept returns the assignment for an item, which is one already begun if it was offered twice, or nil.
func (e *Executor) accept(item work.Item) *assignment {
	term, held := e.lease.term()
	driver := e.driverNamed(item.Driver)
	if !held || item.Submission == nil || item.Submission.Job.Contract == nil || driver == nil {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for other := range e.active {
		if other.job == item.Job && other.turn == item.Turn {
			return other
		}
	}
	if room := e.vacancies(); room.Free == 0 || !room.Has(item.Driver) || e.shift.taking.Err() != nil {
		return nil
	}
	a := newAssignment(e, driver, term, item)
	e.active[a] = struct{}{}
	e.busy[item.Driver]++
	e.serving.Go(func() { e.occupy(a) })
	return a
}

// occupy keeps a slot until nothing of the assignment is left.
func (e *Executor) occupy(a *assignment) {
	if err := safely(a.serve); err != nil {
		e.bus.Log.Error().Err(err).Str("job", a.job.ID).Msg("gave up a job without a report")
	}
	e.mu.Lock()
	delete(e.active, a)
	e.mu.Unlock()
	a.close()
	e.mu.Lock()
	e.busy[a.Driver.Profile().Driver]--
	e.mu.Unlock()

	if a.taken {
		telemetry.Handled(string(bus.Work))
	} else {
		bus.Pause(e.shift.taking, afterRefusal)
	}
	if e.shift.taking.Err() == nil {
		fleet.Tell(e.bus, fleet.News{Executor: e.name, Room: e.room()})
	}
}

// safely keeps one job's panic from taking every other down with it.
func safely(do func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return do()
}

func (e *Executor) room() fleet.Room {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.serial++
	return e.vacancies()
}

// vacancies is for one who holds mu.
func (e *Executor) vacancies() fleet.Room {
	room := fleet.Room{Free: e.Slots, Drivers: map[string]int{}, Serial: e.serial}
	for _, p := range e.profiles() {
		room.Free -= e.busy[p.Driver]
		if p.Concurrency > 0 {
			room.Drivers[p.Driver] = p.Concurrency - e.busy[p.Driver]
		}
	}
	return room
}
