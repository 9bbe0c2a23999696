package telemetry

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/events"
)

var tracing atomic.Pointer[tracers]

// tracers has one for each service, so that a trace reads the same whether or not they share a process.
type tracers struct {
	spans   sdk.SpanProcessor
	sampler sdk.Sampler

	mu        sync.Mutex
	byService map[string]trace.Tracer
}

// startTracing keeps that share of jobs. The choice follows from the trace's id, so all services make the same.
func startTracing(spans sdk.SpanProcessor, share float64) {
	tracing.Store(&tracers{spans: spans, sampler: sdk.TraceIDRatioBased(share), byService: map[string]trace.Tracer{}})
}

func (t *tracers) of(service string) trace.Tracer {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byService[service] == nil {
		t.byService[service] = sdk.NewTracerProvider(
			sdk.WithSpanProcessor(t.spans), sdk.WithSampler(t.sampler), sdk.WithIDGenerator(ids{}),
			sdk.WithResource(resource.NewSchemaless(attribute.String("service.name", "triplane-"+service))),
		).Tracer("triplane")
	}
	return t.byService[service]
}

// root is the span of the whole job. Its ids derive from the job's, so no message has to carry them, and a
// job keeps one trace through any crash or wait.
func root(job events.Ref) trace.SpanContext {
	sum := sha256.Sum256([]byte(job.String()))
	return trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID(sum[:16]), SpanID: trace.SpanID(sum[16:24]), Remote: true})
}

// ids gives a new root the ids of the span in its context.
type ids struct{}

func (ids) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	wanted, _ := ctx.Value(ids{}).(trace.SpanContext)
	return wanted.TraceID(), wanted.SpanID()
}

func (ids) NewSpanID(context.Context, trace.TraceID) (id trace.SpanID) {
	rand.Read(id[:])
	return id
}

func (t *tracers) start(service, name string, job events.Ref, options ...trace.SpanStartOption) trace.Span {
	ctx := context.WithValue(trace.ContextWithSpanContext(context.Background(), root(job)), ids{}, root(job))
	_, span := t.of(service).Start(ctx, name, options...)
	span.SetAttributes(attribute.String("triplane.tenant", job.Tenant), attribute.String("triplane.job.id", job.ID))
	return span
}

// Span starts a span in a job's trace.
func Span(service, name string, job events.Ref) (end func(error)) {
	t := tracing.Load()
	if t == nil {
		return func(error) {}
	}
	span := t.start(service, name, job)
	return func(err error) {
		if err != nil {
			span.SetStatus(codes.Error, code(err))
		}
		span.End()
	}
}

// code stands for an error, whose message may quote a job's data. Traces leave the job's region.
func code(err error) string {
	if failure, ok := errors.AsType[*events.Failure](err); ok {
		return string(failure.Reason)
	}
	if refusal, ok := errors.AsType[*events.Error](err); ok {
		return string(refusal.Code)
	}
	return string(events.ReasonPlatformFault)
}

// logged makes spans of the log's own times, since no process need live as long as a phase does.
func (t *tracers) logged(j job.Job) {
	if s, ok := ended(j); ok {
		t.start("scheduler", "phase "+s.phase, j.Ref, trace.WithTimestamp(s.from)).End(trace.WithTimestamp(s.to))
	}
	if j.Phase != events.PhaseDone {
		return
	}
	span := t.start("scheduler", "job", j.Ref, trace.WithNewRoot(), trace.WithTimestamp(j.Created()))
	if caller := parse(j.Submission.Traceparent); caller.IsValid() {
		span.AddLink(trace.Link{SpanContext: caller})
	}
	status := j.Status()
	span.SetAttributes(
		attribute.String("triplane.job.state", string(status.State)), attribute.String("triplane.job.type", j.Contract().JobType),
		attribute.String("triplane.region", status.Region), attribute.String("triplane.pool", status.Pool),
		attribute.Int("triplane.job.attempts", status.Attempt),
	)
	for _, e := range j.Log {
		span.AddEvent(e.Type, trace.WithTimestamp(e.Time))
	}
	if status.State != events.Succeeded {
		span.SetStatus(codes.Error, string(status.Reason))
	}
	span.End(trace.WithTimestamp(j.Updated()))
}

const traceparent = "traceparent"

func parse(header string) trace.SpanContext {
	return trace.SpanContextFromContext(WithTraceparent(context.Background(), header))
}

// WithTraceparent notes the trace that a caller named. One that is not in the W3C form is dropped.
func WithTraceparent(ctx context.Context, header string) context.Context {
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{traceparent: header})
}

// Traceparent returns what WithTraceparent noted.
func Traceparent(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[traceparent]
}
