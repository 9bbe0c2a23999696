package board

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
)

// periods is how many a window is divided into.
const periods = 60

// count ends the window with the period that holds now. Periods start at round times, so a plot holds still.
func count(lines iter.Seq[Line], now time.Time, window time.Duration) events.Overview {
	step := window / periods
	end := now.UTC().Truncate(step).Add(step)
	start := end.Add(-periods * step)

	var o events.Overview
	var ended [periods][]Line
	queue := map[events.Reason]events.Backlog{}
	for line := range lines {
		switch {
		case line.State == events.Queued:
			o.Queued++
			queue[line.Reason] = joined(queue[line.Reason], line)
		case !line.State.Final():
			o.Running++
		case !line.UpdatedAt.Before(start):
			at := min(line.UpdatedAt.Sub(start)/step, periods-1) // a scheduler's clock may be ahead
			ended[at] = append(ended[at], line)
		}
	}
	o.Queue = slices.AppendSeq([]events.Backlog{}, maps.Values(queue))
	slices.SortFunc(o.Queue, func(a, b events.Backlog) int { return cmp.Or(b.Jobs-a.Jobs, cmp.Compare(a.Reason, b.Reason)) })
	o.Ended = period(start, end, slices.Concat(ended[:]...))
	for _, lines := range ended {
		o.Periods, start = append(o.Periods, period(start, start.Add(step), lines)), start.Add(step)
	}
	return o
}

func joined(b events.Backlog, line Line) events.Backlog {
	if b.Jobs++; b.Jobs == 1 || line.CreatedAt.Before(b.Since) {
		b.Reason, b.Oldest, b.Since = line.Reason, line.ID, line.CreatedAt
	}
	return b
}

func period(start, end time.Time, ended []Line) events.Period {
	p := events.Period{Start: start, End: end}
	var latency, queueing []int64
	for _, line := range ended {
		switch line.State {
		case events.Succeeded:
			p.Succeeded++
		case events.Cancelled, events.Rejected:
			p.Stopped++
		default:
			p.Failed++
		}
		latency = append(latency, line.UpdatedAt.Sub(line.CreatedAt).Milliseconds())
		if line.QueuedMS != nil {
			queueing = append(queueing, *line.QueuedMS)
		}
	}
	p.Latency, p.Queueing = quantiles(latency), quantiles(queueing)
	return p
}

func quantiles(ms []int64) *events.Quantiles {
	if len(ms) == 0 {
		return nil
	}
	slices.Sort(ms)
	rank := func(percent int) int64 { return ms[(len(ms)*percent+99)/100-1] }
	return &events.Quantiles{MedianMS: rank(50), P95MS: rank(95)}
}
