package telemetry

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/events"
)

var meters atomic.Pointer[Metrics]

// Metrics is what this process has counted.
type Metrics struct {
	http.Handler
	registry *prometheus.Registry

	submitted, finished, cost, lost, denials, refusals, handled *prometheus.CounterVec
	phases, jobs                                                *prometheus.HistogramVec

	mu sync.Mutex
	// kinds holds, by tenant, the kinds of job that have series of their own.
	kinds map[string]map[kind]bool
}

// StartMetrics has this process count from now on.
func StartMetrics() *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		buckets := []float64{.005, .025, .1, .25, 1, 2.5, 10, 30, 120, 600, 3600, 6 * 3600, 24 * 3600}
		return promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	m := &Metrics{
		Handler:  promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}),
		registry: registry, kinds: map[string]map[kind]bool{},

		submitted: counter("triplane_jobs_submitted_total", "Jobs that were accepted.", "tenant"),
		finished:  counter("triplane_jobs_finished_total", "Jobs that reached a final state.", "tenant", "state", "reason", "job_type", "business_surface", "owner"),
		cost:      counter("triplane_job_cost_total", "What finished jobs cost, at their pools' rates.", "tenant", "currency"),
		lost:      counter("triplane_attempts_lost_total", "Attempts that the platform failed.", "region", "reason"),
		denials:   counter("triplane_network_denials_total", "Lookups, connections and requests that the gateway denied.", "tenant", "reason"),
		refusals:  counter("triplane_refusals_total", "Requests that intake refused.", "tenant", "code"),
		handled:   counter("triplane_handled_total", "Messages of a stream, and API requests, that this process handled.", "source"),
		phases:    histogram("triplane_phase_seconds", "How long jobs stayed in a phase.", "phase"),
		jobs:      histogram("triplane_job_seconds", "How long jobs took from submission to receipt.", "tenant"),
	}
	meters.Store(m)
	return m
}

// Add puts more metrics beside these.
func (m *Metrics) Add(c prometheus.Collector) { m.registry.MustRegister(c) }

// Refused counts a request that intake turned down. The tenant is empty for a caller who is not known.
func Refused(tenant string, code events.Code) {
	if m := meters.Load(); m != nil {
		m.refusals.WithLabelValues(tenant, string(code)).Inc()
	}
}

// Handled counts one piece of this process's work, which shows how replicas share it. The source is a
// stream's name, or http.
func Handled(source string) {
	if m := meters.Load(); m != nil {
		m.handled.WithLabelValues(source).Inc()
	}
}

func (m *Metrics) logged(j job.Job) {
	entry := j.Log[len(j.Log)-1]
	if entry.Revision == 1 {
		m.submitted.WithLabelValues(j.Tenant).Inc()
	}
	if s, ok := ended(j); ok {
		m.phases.WithLabelValues(s.phase).Observe(max(s.to.Sub(s.from), 0).Seconds())
	}
	if r := entry.Release; r != nil && r.Fault != nil {
		m.lost.WithLabelValues(label(j.Attempt.Region), label(string(r.Fault.Reason))).Inc()
	}
	if entry.Run != nil {
		for _, b := range entry.Run.Blocked {
			m.denials.WithLabelValues(j.Tenant, label(b.Reason)).Add(float64(max(b.Count, 0)))
			if b.More > 0 {
				m.denials.WithLabelValues(j.Tenant, other).Add(float64(b.More))
			}
		}
	}
	if j.Phase == events.PhaseDone {
		k := m.kindOf(j)
		m.finished.WithLabelValues(j.Tenant, string(j.Outcome.State), label(string(j.Outcome.Reason)), k.jobType, k.surface, k.owner).Inc()
		m.jobs.WithLabelValues(j.Tenant).Observe(max(j.Updated().Sub(j.Created()), 0).Seconds())
		if cost := j.Status().Cost; cost != nil {
			m.cost.WithLabelValues(j.Tenant, cost.Currency).Add(cost.Amount)
		}
	}
}

// kind is a contract's own labels.
type kind struct{ jobType, surface, owner string }

const (
	// mostKinds keeps a caller who invents labels from filling the operator's Prometheus.
	mostKinds = 100
	other     = "other"
)

func (m *Metrics) kindOf(j job.Job) kind {
	c := j.Contract()
	k := kind{label(c.JobType), label(c.BusinessSurface), label(c.Owner)}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.kinds[j.Tenant] == nil {
		m.kinds[j.Tenant] = map[kind]bool{}
	}
	known := m.kinds[j.Tenant]
	if !known[k] && len(known) >= mostKinds {
		return kind{other, other, other}
	}
	known[k] = true
	return k
}

// label makes another's text safe as a label's value, which must be UTF-8.
func label(text string) string {
	const longest = 128
	return strings.ToValidUTF8(text[:min(len(text), longest)], "")
}
