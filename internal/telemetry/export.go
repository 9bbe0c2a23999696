package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdk "go.opentelemetry.io/otel/sdk/trace"

	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/roots"
)

// StartTraces sends this process's spans to the config's collector, if it names one. A collector that is
// away costs spans, and never holds a job up. stop sends what is left.
func StartTraces(ctx context.Context, c *config.Config, log zerolog.Logger) (stop func(), err error) {
	if c.Telemetry.Endpoint == "" {
		return func() {}, nil
	}
	exporter, err := newExporter(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("telemetry: %w", err)
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn().Err(err).Msg("could not send traces") }))
	spans := sdk.NewBatchSpanProcessor(exporter, sdk.WithBatchTimeout(time.Second))
	startTracing(spans, *cmp.Or(c.Telemetry.Sample, new(1.0)))
	return func() {
		tracing.Store(nil)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		if err := spans.Shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}, nil
}

func newExporter(ctx context.Context, c *config.Config) (sdk.SpanExporter, error) {
	t := c.Telemetry
	endpoint, err := url.Parse(t.Endpoint)
	if err != nil {
		return nil, err
	}
	if strings.Trim(endpoint.Path, "/") == "" {
		endpoint.Path = "/v1/traces"
	}
	transport, err := roots.Transport(t.CAFile)
	if err != nil {
		return nil, err
	}
	secret, err := c.Secret(t.Credential)
	if err != nil {
		return nil, err
	}
	headers := map[string]string{}
	if secret != "" {
		name, value := c.Credentials[t.Credential].Send(secret)
		headers[name] = value
	}
	client := &http.Client{
		Transport: transport, Timeout: 10 * time.Second,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(endpoint.String()), otlptracehttp.WithHTTPClient(client), otlptracehttp.WithHeaders(headers))
}
