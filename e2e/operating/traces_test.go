package operating

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	otlp "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	trace "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// collector takes OTLP over HTTP, and keeps each job's spans by "service: name".
type collector struct {
	t    *testing.T
	mu   sync.Mutex
	jobs map[string]map[string]*trace.Span
	raw  []byte
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var batch otlp.ExportTraceServiceRequest
	body, err := io.ReadAll(r.Body)
	if err != nil || r.URL.Path != "/v1/traces" || r.Header.Get("X-Key") != "collector-key" || !assert.NoError(c.t, proto.Unmarshal(body, &batch)) {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.raw = append(c.raw, body...)
	for _, service := range batch.GetResourceSpans() {
		for _, scope := range service.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				id := attribute(span.GetAttributes(), "triplane.job.id")
				if c.jobs[id] == nil {
					c.jobs[id] = map[string]*trace.Span{}
				}
				c.jobs[id][attribute(service.GetResource().GetAttributes(), "service.name")+": "+span.GetName()] = span
			}
		}
	}
}

func attribute(all []*common.KeyValue, key string) string {
	if i := slices.IndexFunc(all, func(kv *common.KeyValue) bool { return kv.GetKey() == key }); i >= 0 {
		return all[i].GetValue().GetStringValue()
	}
	return ""
}

// traced adds a caller's own trace to each request.
type traced struct{ http.RoundTripper }

const callersTrace = "0af7651916cd43dd8448eb211c80319c"

func (t traced) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Traceparent", "00-"+callersTrace+"-b7ad6b7169203331-01")
	return t.RoundTripper.RoundTrip(r)
}

func TestAJobHasOneTraceAcrossProcessesAndRestarts(t *testing.T) {
	t.Parallel()
	c := &collector{t: t, jobs: map[string]map[string]*trace.Span{}}
	server := httptest.NewServer(c)
	defer server.Close()
	w := harness.New(t)
	w.Setenv("COLLECTOR_KEY", "collector-key")
	w.Configure(`
credentials: {collector: {from_env: COLLECTOR_KEY, header: "X-Key: {secret}"}}
telemetry: {endpoint: "` + server.URL + `", credential: collector}`)
	servers := w.ServeAll()

	api := w.Client()
	api.HTTP.Transport = traced{api.HTTP.Transport}
	response, err := api.HTTP.Post(api.Server+"/v1/jobs", "application/yaml", strings.NewReader(`
steps: [{name: first, run: "true"}, {name: pause, wait_for: go}, {name: last, run: "echo private-words >&2; exit 3"}]`))
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	id := harness.JSON[[]events.Status](w.Run("list", "--json"))[0].ID
	w.Await(id, func(s events.Status) bool { return s.State == events.Waiting })
	servers["scheduler"].Stop()
	servers["scheduler"] = w.Serve("scheduler")
	w.Run("signal", id, "go").OK()
	w.Await(id, harness.Final)
	other := w.RunJob("steps: [{name: only, run: 'true'}]").ID
	for _, service := range slices.Backward(harness.Services) {
		servers[service].Stop().Exits(0) // which sends what is left
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	spans := c.jobs[id]
	root := spans["triplane-scheduler: job"]
	require.NotNil(t, root, "%v", spans)
	assert.Empty(t, root.GetParentSpanId())
	assert.Equal(t, "step_failed", root.GetStatus().GetMessage())
	require.Len(t, root.GetLinks(), 1)
	assert.Equal(t, callersTrace, hex.EncodeToString(root.GetLinks()[0].GetTraceId()))
	for _, name := range []string{
		"intake: admit", "scheduler: phase queued", "executor: run first", "scheduler: phase wait", "executor: run last",
		"evidence: seal", "cleanup: clean", "evidence: receipt",
	} {
		span := spans["triplane-"+name]
		require.NotNil(t, span, name)
		assert.Equal(t, root.GetTraceId(), span.GetTraceId(), name)
		assert.Equal(t, root.GetSpanId(), span.GetParentSpanId(), name)
		assert.Equal(t, name == "executor: run last", span.GetStatus().GetCode() == trace.Status_STATUS_CODE_ERROR, name)
	}
	require.NotNil(t, c.jobs[other]["triplane-scheduler: job"])
	assert.NotEqual(t, root.GetTraceId(), c.jobs[other]["triplane-scheduler: job"].GetTraceId())
	assert.NotContains(t, string(c.raw), "private-words")
}

func TestACollectorThatFailsHoldsUpNoJob(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	w := harness.New(t)
	w.Configure(`telemetry: {endpoint: "` + server.URL + `"}`)
	up := w.Up()
	assert.Equal(t, events.Succeeded, w.RunJob("steps: [{name: only, run: 'true'}]").State)
	up.Await("could not send traces")
}
