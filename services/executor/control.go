package executor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/events"
)

var (
	errStopped = errors.New("the job was ended")
	errDrained = errors.New("its executor was drained")
)

// assignments returns those of a job, oldest first. There are two only while one is on its way out.
func (e *Executor) assignments(job events.Ref) []*assignment {
	e.mu.Lock()
	defer e.mu.Unlock()
	var found []*assignment
	for a := range e.active {
		if a.job == job {
			found = append(found, a)
		}
	}
	slices.SortFunc(found, func(a, b *assignment) int { return cmp.Compare(a.turn, b.turn) })
	return found
}

func (e *Executor) stop(job events.Ref) struct{} {
	for _, a := range e.assignments(job) {
		a.cancel(errStopped)
	}
	return struct{}{}
}

// handBack stops every job, for another executor to carry on with.
func (e *Executor) handBack(struct{}) struct{} {
	e.mu.Lock()
	defer e.mu.Unlock()
	for a := range e.active {
		a.cancel(errDrained)
	}
	return struct{}{}
}

// sweep answers the cleanup service, about a job that this process or an earlier one in its place held.
func (e *Executor) sweep(job events.Ref) work.Swept {
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Second)
	defer cancel()
	for _, a := range e.assignments(job) {
		a.cancel(errStopped)
		select {
		case <-a.done:
		case <-ctx.Done():
			return work.Swept{Problem: "its sandbox is still being removed"}
		}
	}
	if err := e.sweepDrivers(ctx); err != nil {
		return work.Swept{Problem: err.Error()}
	}
	return work.Swept{}
}

func (e *Executor) tail(t work.Tail) work.Chunk {
	const chunk = 256 << 10
	held := e.assignments(t.Job)
	if len(held) == 0 {
		return work.Chunk{Over: true}
	}
	if t.Stream == work.PullStream {
		return held[len(held)-1].tailPull(t)
	}
	ctx, cancel := context.WithTimeout(context.Background(), work.TailWait)
	defer cancel()
	if !t.Wait {
		cancel()
	}
	stream := held[len(held)-1].streams.get(t.Name, t.Try, t.Stream)
	data, over := stream.Read(ctx, t.Offset, chunk)
	return work.Chunk{Data: data, Size: stream.Size(), Over: over}
}
