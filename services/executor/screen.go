package executor

import (
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/internal/redact"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// judgeFindings acts on the secrets in a patch or an artifact. Rewriting one would make it something that no
// check ran on, so one with a granted secret is withheld, and one that merely looks so is named as a risk.
func (c *collection) judgeFindings(name string, found redact.Findings) {
	if suspect := slices.Concat(found.Shapes, found.Patterns); len(suspect) > 0 && len(found.Secrets) == 0 {
		c.risk("possible_secret", "%s holds something that looks like a secret or customer data: %s", name, strings.Join(suspect, ", "))
	}
	c.withhold(name, found.Secrets)
}

// screenPatch also reads the changed binary files themselves, because a patch holds those compressed.
func (c *collection) screenPatch(changes []events.Change) error {
	binary := map[string]bool{}
	for _, change := range changes {
		binary[path.Join(sandbox.Workspace, change.Path)] = change.Binary
	}
	scan := c.redactor.Scanner()
	err := c.files.Send(scan, c.result.Patch.Digest)
	c.judgeFindings(receipt.PatchFile, scan.Findings())
	for _, applied := range layersIn(c.layers, c.result.Applied) {
		err = errors.Join(err, applied.Walk(func(e layer.Entry, content io.Reader) error {
			if !binary[e.Path] {
				return nil
			}
			found, err := c.redactor.Scan(content)
			c.judgeFindings(receipt.PatchFile, found)
			return err
		}))
	}
	return err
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
