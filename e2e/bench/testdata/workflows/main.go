// Command workflows is a Temporal worker and its client. For each request on its socket it runs one workflow of
// three activities that do nothing, and answers once that is complete.
//
// It is a module of its own, so that only the benchmark that uses it needs Temporal's SDK.
package main

import (
	"context"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

const queue = "bench"

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: workflows TEMPORAL_ADDRESS SOCKET default|eager")
	}
	log.Fatal(serve(os.Args[1], os.Args[2], os.Args[3] == "eager"))
}

// serve has the SDK's defaults unless it is eager: then it has more pollers, and asks to start each workflow in its own worker.
func serve(address, socket string, eager bool) error {
	temporal, err := client.Dial(client.Options{HostPort: address, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	var options worker.Options
	if eager {
		options.MaxConcurrentWorkflowTaskPollers, options.MaxConcurrentActivityTaskPollers = 16, 16
	}
	w := worker.New(temporal, queue, options)
	w.RegisterWorkflow(threeSteps)
	w.RegisterActivity(nothing)
	if err := w.Start(); err != nil {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	log.Print("ready")
	return http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		run, err := temporal.ExecuteWorkflow(r.Context(), client.StartWorkflowOptions{TaskQueue: queue, EnableEagerStart: eager}, threeSteps)
		if err == nil {
			err = run.Get(r.Context(), nil)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	}))
}

func threeSteps(ctx workflow.Context) error {
	ctx = workflow.WithStartToCloseTimeout(ctx, time.Minute)
	for range 3 {
		if err := workflow.ExecuteActivity(ctx, nothing).Get(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}

func nothing(context.Context) error { return nil }
