package scheduler

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/scheduler/seats"
)

// readingTime is each reading's own. They run side by side, so a slow one costs no other, and a scrape ends in time.
const readingTime = 5 * time.Second

// Gauges reads the state of the whole deployment at each scrape, so every scheduler reports the same.
func Gauges(b *bus.Bus, c *config.Config) prometheus.Collector {
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
	}
	return scrape(func(out chan<- prometheus.Metric) {
		r := reading{
			bus: b, config: c,
			depth:     gauge("triplane_queue_depth", "Jobs that wait for an executor, under each pool that could run them.", "pool", "tenant"),
			held:      gauge("triplane_queue_held", "Further jobs that wait, and that their tenant's limit would not let start.", "pool", "tenant"),
			executors: gauge("triplane_executors", "Executors, by state.", "pool", "region", "state"),
			slots:     gauge("triplane_executor_slots", "Slots that hold a job, and those that could take one.", "pool", "state"),
			down:      gauge("triplane_region_down", "1 while jobs may fail over from a region.", "region"),
			backlog:   gauge("triplane_stream_messages", "Messages in each queue between services, and dead letters.", "stream"),
		}
		// What could not be read is left out: a zero would tell an autoscaler that there is no work.
		var readings sync.WaitGroup
		for _, read := range []func(context.Context) error{r.queues, r.fleet, r.streams} {
			readings.Go(func() {
				ctx, cancel := b.Within(context.Background(), readingTime)
				defer cancel()
				if err := read(ctx); err != nil {
					b.Log.Warn().Err(err).Msg("could not read all metrics")
				}
			})
		}
		readings.Wait()
		for _, g := range []*prometheus.GaugeVec{r.depth, r.held, r.executors, r.slots, r.down, r.backlog} {
			g.Collect(out)
		}
	})
}

// scrape describes no metric ahead of time, since which there are depends on what can be read.
type scrape func(chan<- prometheus.Metric)

func (scrape) Describe(chan<- *prometheus.Desc)       {}
func (s scrape) Collect(out chan<- prometheus.Metric) { s(out) }

type reading struct {
	bus    *bus.Bus
	config *config.Config

	depth, held, executors, slots, down, backlog *prometheus.GaugeVec
}

func (r reading) queues(ctx context.Context) error {
	roll, err := fleet.Call(ctx, r.bus)
	if err != nil {
		return err
	}
	depths, err := fleet.Depths(ctx, r.bus, r.config, roll.Fleet(r.config))
	if err != nil {
		return err
	}
	left := map[string]int{}
	for _, d := range depths {
		if _, counted := left[d.Tenant]; !counted {
			if left[d.Tenant], err = seats.Left(ctx, r.bus, r.config, d.Tenant); err != nil {
				return err
			}
		}
	}
	for pool := range r.config.AllPools() {
		for _, tenant := range r.config.TenantNames() {
			r.depth.WithLabelValues(pool, tenant).Set(0)
			r.held.WithLabelValues(pool, tenant).Set(0)
		}
	}
	for _, d := range depths {
		startable := min(d.Jobs, left[d.Tenant])
		r.depth.WithLabelValues(d.Pool, d.Tenant).Set(float64(startable))
		r.held.WithLabelValues(d.Pool, d.Tenant).Set(float64(d.Jobs - startable))
	}
	return nil
}

func (r reading) fleet(ctx context.Context) error {
	roll, err := fleet.Call(ctx, r.bus)
	if err != nil {
		return err
	}
	down := roll.Fleet(r.config).Down
	for name, pool := range r.config.AllPools() {
		r.executors.WithLabelValues(name, pool.Region, string(events.ExecutorReady)).Set(0)
		r.slots.WithLabelValues(name, "busy").Set(0)
		r.slots.WithLabelValues(name, "free").Set(0)
		if region := r.down.WithLabelValues(pool.Region); slices.Contains(down, pool.Region) {
			region.Set(1)
		}
	}
	for _, e := range roll.List(r.config) {
		executors, err := r.executors.GetMetricWithLabelValues(e.Pool, e.Region, string(e.State))
		if err != nil {
			return err // an executor names its own pool, perhaps not in UTF-8
		}
		executors.Inc()
		r.slots.WithLabelValues(e.Pool, "busy").Add(float64(e.Slots - e.FreeSlots))
		if e.State == events.ExecutorReady {
			r.slots.WithLabelValues(e.Pool, "free").Add(float64(e.FreeSlots))
		}
	}
	return nil
}

func (r reading) streams(ctx context.Context) error {
	streams := []bus.Stream{bus.Inbox, bus.Reports, bus.Work, bus.Hooks, bus.DeadLetters}
	for _, tenant := range r.config.TenantNames() {
		streams = append(streams, bus.SubmissionsOf(tenant))
	}
	for _, stream := range streams {
		count, err := r.bus.Count(ctx, stream)
		if err != nil {
			return err
		}
		r.backlog.WithLabelValues(string(stream)).Set(float64(count))
	}
	return nil
}
