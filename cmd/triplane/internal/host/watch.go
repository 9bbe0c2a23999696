package host

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/telemetry"
	"github.com/triplane-run/triplane/services/scheduler"
)

// watch knows whether this process can do its work.
type watch struct {
	mu      sync.Mutex
	started bool
	buses   map[string]*bus.Bus
}

func (w *watch) add(service string, b *bus.Bus) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.buses == nil {
		w.buses = map[string]*bus.Bus{}
	}
	w.buses[service] = b
}

func (w *watch) start() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.started = true
}

// running returns each service's connection, once they have all started.
func (w *watch) running() (map[string]*bus.Bus, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.buses), w.started
}

// unready says why the process should get no work, for as long as it should not.
func (h *Host) unready(life context.Context) error {
	buses, started := h.watch.running()
	switch {
	case life.Err() != nil:
		return errors.New("shutting down")
	case !started:
		return errors.New("starting")
	}
	for _, service := range slices.Sorted(maps.Keys(buses)) {
		if !buses[service].Conn.IsConnected() {
			return fmt.Errorf("the %s has lost NATS", service)
		}
	}
	if h.borrower != nil {
		return h.borrower.Ready()
	}
	return nil
}

// Watched runs a server with its traces and, on MetricsListen, its health and metrics.
func (h *Host) Watched(ctx context.Context, serve func(context.Context) error) error {
	stopTraces, err := telemetry.StartTraces(ctx, h.Config, h.Log)
	if err != nil {
		return err
	}
	defer stopTraces()
	go shedMemory(ctx)
	if h.MetricsListen == "" {
		return serve(ctx)
	}

	if err := h.prepare(); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", h.MetricsListen)
	if err != nil {
		return fmt.Errorf("--metrics-listen: %w", err)
	}
	defer listener.Close()
	vacate, err := h.Data.Occupy(listener.Addr().String())
	if err != nil {
		return err
	}
	defer vacate()
	h.Log.Info().Str("url", "http://"+listener.Addr().String()).Msg("health and metrics listen")

	metrics, announce := telemetry.StartMetrics(), h.Ready
	h.Ready = func() {
		h.watch.start()
		if buses, _ := h.watch.running(); buses["scheduler"] != nil {
			metrics.Add(scheduler.Gauges(buses["scheduler"], h.Config))
		}
		announce()
	}
	// It outlives ctx, so that a process which drains is not taken for dead.
	server := &http.Server{Handler: h.healthRoutes(ctx, metrics), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	defer server.Close()
	go func() { _ = server.Serve(listener) }() // returns when it is closed
	return serve(ctx)
}

func (h *Host) healthRoutes(life context.Context, metrics http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "alive") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := h.unready(life); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	return mux
}
