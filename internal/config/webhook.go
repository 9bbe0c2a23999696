package config

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Webhook is an address that is told of a tenant's jobs.
type Webhook struct {
	// Name is what its queue is kept under, so everything else may change while events wait.
	Name string `json:"name"`
	URL  string `json:"url"`
	// Events is all of them by default.
	Events []events.WebhookType `json:"events"`
	// Credential names the secret that signs. While receivers change over, PreviousCredential signs too.
	Credential         string `json:"credential"`
	PreviousCredential string `json:"previous_credential"`
	// CAFile is trusted beside the system's authorities. The default is the gateway's extra_ca_file.
	CAFile string `json:"ca_file"`
	// Timeout bounds one call, and is 15 seconds by default.
	Timeout contract.Duration `json:"timeout"`
	// GiveUpAfter is when an event that was not delivered becomes a dead letter: after three days by default.
	GiveUpAfter contract.Duration `json:"give_up_after"`
}

const (
	maxWebhookTimeout = contract.Duration(5 * time.Minute)
	maxWebhookLife    = contract.Duration(14 * 24 * time.Hour)
	// minWebhookKey is the least that Standard Webhooks allows.
	minWebhookKey = 24
)

// Wants reports whether the webhook is to be told of such an event.
func (w Webhook) Wants(t events.WebhookType) bool {
	return w.Events == nil || slices.Contains(w.Events, t)
}

// Patience is Timeout, or its default.
func (w Webhook) Patience() time.Duration { return cmp.Or(time.Duration(w.Timeout), 15*time.Second) }

// Life is GiveUpAfter, or its default.
func (w Webhook) Life() time.Duration { return cmp.Or(time.Duration(w.GiveUpAfter), 72*time.Hour) }

// WebhookKeys reads the keys that sign a webhook's calls, the present one first.
func (c *Config) WebhookKeys(w Webhook) ([][]byte, error) {
	var keys [][]byte
	for _, name := range []string{w.Credential, w.PreviousCredential} {
		if name == "" {
			continue
		}
		secret, err := c.Secret(name)
		if err != nil {
			return nil, err
		}
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
		if err != nil || len(key) < minWebhookKey {
			return nil, fmt.Errorf("the credential %s is not whsec_ and at least %d bytes in base64: make one with `echo whsec_$(openssl rand -base64 32)`", name, minWebhookKey)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func (c *checker) webhooks() {
	for name, tenant := range c.Tenants {
		for i := range tenant.Webhooks {
			field, w := strictyaml.Index(strictyaml.Key("tenants", name)+".webhooks", i), &tenant.Webhooks[i]
			c.anchor(field+".ca_file", &w.CAFile)
			c.webhook(field, *w)
			if w.Name != "" && slices.ContainsFunc(tenant.Webhooks[:i], func(earlier Webhook) bool { return earlier.Name == w.Name }) {
				c.report(field+".name", "another webhook of this tenant is named "+strictyaml.Quote(w.Name), "give each a name of its own")
			}
		}
	}
}

func (c *checker) webhook(field string, w Webhook) {
	c.plainName(field+".name", w.Name)
	if u, err := url.Parse(w.URL); err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || u.User != nil {
		c.report(field+".url", "must be an http or https URL with no user or password", "the receiver knows a call by its signature")
	}
	c.webhookEvents(field+".events", w.Events)
	if w.Credential == "" {
		c.report(field+".credential", "is missing", "name the credential that holds the signing secret")
	}
	c.keptCredential(field+".credential", w.Credential, "the webhook")
	c.keptCredential(field+".previous_credential", w.PreviousCredential, "the webhook")
	if w.Timeout < 0 || w.Timeout > maxWebhookTimeout {
		c.report(field+".timeout", "is out of range", "write at most "+maxWebhookTimeout.String())
	}
	if w.GiveUpAfter < 0 || w.GiveUpAfter > maxWebhookLife {
		c.report(field+".give_up_after", "is out of range", "write at most "+maxWebhookLife.String())
	}
}

func (c *checker) webhookEvents(field string, types []events.WebhookType) {
	var known []string
	for _, t := range events.WebhookTypes {
		known = append(known, string(t))
	}
	if types != nil && len(types) == 0 {
		c.report(field, "is empty", "list some of "+strings.Join(known, ", ")+", or remove it to get them all")
	}
	for i, t := range types {
		if !slices.Contains(events.WebhookTypes, t) {
			c.report(strictyaml.Index(field, i), "there is no event "+strictyaml.Quote(string(t)), strictyaml.Suggest(string(t), known))
		}
	}
}
