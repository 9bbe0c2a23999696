//go:build linux

// Package pool runs the built binary with a pool at Vercel, for which the stand-in answers.
package pool

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/e2e/vercel/standin"
	"github.com/triplane-run/triplane/internal/vercelapi"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestMain(m *testing.M) { harness.Main(m) }

const modelKey = "the-key-of-the-model"

// cloud is a user's machine, and the Vercel that it knows.
type cloud struct {
	*harness.World
	vercel *standin.Server
}

func newCloud(t *testing.T, options standin.Options, settings string) cloud {
	t.Parallel()
	c := cloud{harness.New(t), standin.Start(t, options)}
	c.Setenv("VERCEL_TOKEN", standin.Token)
	c.Setenv("VERCEL_SCOPE", standin.TeamSlug)
	c.Setenv("MODEL_KEY", modelKey)
	c.configure(settings)
	return c
}

func (c cloud) configure(settings string) {
	c.Configure(fmt.Sprintf(`
credentials:
  model-key: {from_env: MODEL_KEY, authority: {model: write}, host: api.model.test, paths: ["/v1/**"], guest_env: MODEL_KEY}
  rationed: {from_env: MODEL_KEY, authority: {search: read}, host: api.search.test, rate: 60/m}
pools:
  cloud:
    driver: vercel
    region: iad1
    vercel: {base_url: %q, project: %s, %s}
`, c.vercel.URL, standin.Project, settings))
}

// api is the team's other user of Vercel.
func (c cloud) api() *vercelapi.Client {
	return vercelapi.New(vercelapi.Account{
		BaseURL: c.vercel.URL, Token: vercelapi.Setting{Value: standin.Token},
		Team: vercelapi.Setting{Value: standin.Team}, Project: vercelapi.Setting{Value: standin.Project},
	})
}

func (c cloud) requests(op standin.Op) (found []standin.Request) {
	for _, r := range c.vercel.Requests() {
		if r.Op == op {
			found = append(found, r)
		}
	}
	return found
}

func (c cloud) succeeds(t *testing.T, job string) *harness.Evidence {
	t.Helper()
	status := c.RunJob(job)
	require.Equal(t, events.Succeeded, status.State, status.Message)
	return c.Evidence(status.ID)
}

var plane = harness.Plane

const quickJob = "steps: [{name: quick, run: echo quick}]\n"

func risk(e *harness.Evidence, code string) (messages string) {
	for _, r := range e.Run.Risks {
		if r.Code == code {
			messages += r.Message
		}
	}
	return messages
}
