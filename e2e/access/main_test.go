// Package access tests who may do what, against the built binary.
package access

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	twoTenants = "tenants: {payments: {}, search: {}}\n"
	lax        = `policy: {version: v1, ceilings: {all: {tenants: ["*"], keep_workspace: true, drives: {write: ["*"]}, actions: ["*"], images: ["*"]}}}` + "\n"

	// These jobs need no sandbox.
	waitsForSignal   = "steps: [{wait_for: go}]"
	waitsForApproval = "steps: [{approval: look}]"
	endsAtOnce       = "steps: [{sleep: 1ms}]"
)

// deployment is `up`, with its API and NATS on loopback.
type deployment struct {
	*harness.World
	server *harness.Process
	// operator acts in the default tenant.
	operator caller
}

func up(t *testing.T, config string) *deployment {
	t.Helper()
	d := &deployment{World: harness.New(t)}
	d.Configure(config)
	d.start()
	return d
}

func (d *deployment) start() {
	d.server = d.Up("--listen=127.0.0.1:0", "--nats-listen=127.0.0.1:0")
	d.operator = caller{&client.Client{Server: d.Noted("api.url"), Token: d.Noted("token"), Patience: d.Patience}}
}

// holder returns a caller with a new token from the operator.
func (d *deployment) holder(t *testing.T, tenant, name string, roles ...events.Role) caller {
	t.Helper()
	return d.operator.in(tenant).mint(t, name, roles...)
}

// caller is a client, with shortcuts that fail the test.
type caller struct{ *client.Client }

func (c caller) changed(change func(*client.Client)) caller {
	other := *c.Client
	change(&other)
	return caller{&other}
}

func (c caller) in(tenant string) caller {
	return c.changed(func(c *client.Client) { c.Tenant = tenant })
}

func (c caller) at(server string) caller {
	return c.changed(func(c *client.Client) { c.Server = server })
}

func (c caller) with(token string) caller {
	return c.changed(func(c *client.Client) { c.Token, c.Tenant = token, "" })
}

func (c caller) mint(t *testing.T, holder string, roles ...events.Role) caller {
	t.Helper()
	token, err := c.CreateToken(t.Context(), events.TokenRequest{Holder: holder, Roles: roles})
	require.NoError(t, err)
	return c.with(token.Secret)
}

func (c caller) identity(t *testing.T) events.Identity {
	t.Helper()
	me, err := c.WhoAmI(t.Context())
	require.NoError(t, err)
	return me
}

func (c caller) submit(t *testing.T, yaml string) events.Status {
	t.Helper()
	file, err := contract.Parse("job.yaml", []byte(yaml))
	require.NoError(t, err)
	status, err := c.Submit(t.Context(), file.Job)
	require.NoError(t, err)
	return status
}

// run returns a job once it has ended, or waits for a person.
func (c caller) run(t *testing.T, yaml string) events.Status {
	t.Helper()
	return c.settled(t, c.submit(t, yaml).ID)
}

func (c caller) settled(t *testing.T, id string) events.Status {
	t.Helper()
	status, err := c.Wait(t.Context(), id)
	require.NoError(t, err)
	return status
}

func (c caller) approve(t *testing.T, job events.Status) error {
	_, err := c.Approve(t.Context(), job.ID, events.Review{Digest: job.EvidenceDigest})
	return err
}

// answer is the whole of what a request got.
type answer struct {
	status int
	header http.Header
	body   string
}

func (a answer) String() string { return fmt.Sprintf("%d %.500s", a.status, a.body) }

// open sends one request as it is, with headers as names and values in turn.
func (c caller) open(t *testing.T, method, path, body string, headers ...string) *http.Response {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, c.Server+path, strings.NewReader(body))
	require.NoError(t, err)
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	request.Header.Set(events.TenantHeader, c.Tenant)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	return response
}

func (c caller) call(t *testing.T, method, path, body string, headers ...string) answer {
	t.Helper()
	response := c.open(t, method, path, body, headers...)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return answer{response.StatusCode, response.Header, string(text)}
}

func requireRefused(t *testing.T, err error, code events.Code, says string) {
	t.Helper()
	var refusal *events.Error
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, code, refusal.Code, refusal.Message)
	require.Contains(t, refusal.Message, says)
}
