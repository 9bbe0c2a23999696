package executor

import (
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/redact"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// screen looks for secrets in a patch or an artifact. Rewriting one would make it something that no
// check ran on, so one with a granted secret is withheld, and one that merely looks so is named as a risk.
func (c *collection) screen(name string, file events.Blob) error {
	found, err := c.scan(c.files, file)
	if suspect := slices.Concat(found.Shapes, found.Patterns); len(suspect) > 0 && len(found.Secrets) == 0 {
		c.risk("possible_secret", "%s holds something that looks like a secret or customer data: %s", name, strings.Join(suspect, ", "))
	}
	c.withhold(name, found.Secrets)
	return err
}

// screenPatch also reads the changed files themselves, because a patch holds binary ones compressed.
func (c *collection) screenPatch() error {
	if err := c.screen(receipt.PatchFile, c.result.Patch); err != nil || len(c.grants) == 0 {
		return err
	}
	for _, applied := range c.result.Applied {
		found, err := c.scan(c.layers, applied)
		if err != nil {
			return err
		}
		c.withhold(receipt.PatchFile, found.Secrets)
	}
	return nil
}

func (c *collection) scan(bucket blob.Bucket, file events.Blob) (redact.Findings, error) {
	if file.Size == 0 {
		return redact.Findings{}, nil
	}
	r, err := bucket.Open(file.Digest)
	if err != nil {
		return redact.Findings{}, err
	}
	defer r.Close()
	return c.redactor.Scan(r)
}

func (c *collection) withhold(name string, secrets []string) {
	if len(secrets) == 0 || slices.Contains(c.manifest.Withheld, name) {
		return
	}
	c.manifest.Withheld = append(c.manifest.Withheld, name)
	leak := failure(events.ReasonSecretWithheld, "%s holds the secret %s, so it is withheld", name, strings.Join(secrets, " and "))
	c.risk(string(leak.Reason), "%s", leak.Message)
	if c.leak == nil {
		c.leak = leak
	}
}
