// Package telemetry is what operators watch: metrics, and one trace for each job.
package telemetry

import (
	"context"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/events"
)

// Span starts a span in a job's trace.
func Span(service, name string, job events.Ref) (end func(error)) { return func(error) {} }

// Logged takes note of the entry that this process has just added to a job's log.
func Logged(j job.Job) {}

// WithTraceparent notes the trace that a caller named.
func WithTraceparent(ctx context.Context, header string) context.Context { return ctx }

// Traceparent returns what WithTraceparent noted.
func Traceparent(ctx context.Context) string { return "" }
