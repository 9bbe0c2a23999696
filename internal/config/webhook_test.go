package config

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/events"
)

func loadWebhooks(t *testing.T, webhooks string) (*Config, error) {
	path := filepath.Join(t.TempDir(), "triplane.yaml")
	require.NoError(t, os.WriteFile(path, []byte(`
policy: {version: v1, ceilings: {all: {tenants: ["*"]}}}
credentials:
  signing: {from_env: SIGNING}
  model: {from_env: MODEL, authority: {model: write}, host: api.model.test}
tenants: {acme: {webhooks: [`+webhooks+`]}}`), 0o600))
	return Load(path)
}

func TestAWebhookHasDefaults(t *testing.T) {
	c, err := loadWebhooks(t, `{name: ci, url: "https://ci.test/hook", credential: signing, ca_file: ca.pem}`)
	require.NoError(t, err)
	w := c.Tenants["acme"].Webhooks[0]
	assert.Equal(t, filepath.Join(filepath.Dir(c.Path), "ca.pem"), w.CAFile)
	assert.True(t, w.Wants(events.JobEnded) && w.Wants(events.JobWaiting))
	assert.Equal(t, []time.Duration{15 * time.Second, 72 * time.Hour}, []time.Duration{w.Patience(), w.Life()})
}

func TestABadWebhookIsRefusedByField(t *testing.T) {
	const good = `name: ci, url: "https://ci.test", credential: signing`
	for webhooks, why := range map[string]string{
		`{name: a.b, url: "https://ci.test", credential: signing}`:    "webhooks[0].name",
		`{url: "https://ci.test", credential: signing}`:               "webhooks[0].name",
		`{name: ci, url: ci.test, credential: signing}`:               "url: must be an http or https URL",
		`{name: ci, url: "https://u:p@ci.test", credential: signing}`: "url: must be an http or https URL",
		`{name: ci, url: "https://ci.test"}`:                          "credential: is missing",
		`{name: ci, url: "https://ci.test", credential: model}`:       "executors hold it",
		`{` + good + `, previous_credential: singing}`:                `did you mean "signing"`,
		`{` + good + `, events: [job.end]}`:                           `did you mean "job.ended"`,
		`{` + good + `, events: []}`:                                  "events: is empty",
		`{` + good + `, timeout: 6m}`:                                 "at most 5m",
		`{` + good + `, give_up_after: 15d}`:                          "at most 14d",
		`{` + good + `}, {` + good + `}`:                              "webhooks[1].name: another webhook",
	} {
		_, err := loadWebhooks(t, webhooks)
		assert.ErrorContains(t, err, why)
	}
}
