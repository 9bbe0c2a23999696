package action

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/redact"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

// call is what every kind of action starts from: a job, and the sealed evidence whose bytes are written.
type call struct {
	job.Job
	config  *config.Config
	action  config.Action
	archive blob.Bucket
	// files is the job's own bucket, so cleanup removes what a killed scheduler leaves there.
	files blob.Bucket

	digest  string
	sealed  *receipt.Statement[receipt.Run]
	secrets []redact.Secret
}

func (c *call) prepare(ctx context.Context) (write, error) {
	ctx, cancel := context.WithTimeout(ctx, prepareTimeout)
	defer cancel()
	c.digest = c.evidence()
	envelope, err := c.archive.Read(c.digest)
	if err = reading(err); err == nil {
		// The log vouches for the digest, and the store checks the bytes against it.
		c.sealed, err = receipt.Peek[receipt.Run](envelope)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("read the sealed evidence: %w", err)
	case c.action.Git != nil:
		return c.newPush(ctx)
	case c.action.GitHub != nil:
		return c.newPullRequest(ctx)
	default:
		return c.newPost()
	}
}

// mayRepeat reports whether a write that is yet to begin could have been made by an earlier run, of which the
// log knows nothing, and no person has looked into this step since that run.
func (c *call) mayRepeat(d *stores.Destination) (bool, error) {
	if c.Acting.Intent != nil {
		return false, nil
	}
	by, ended, err := d.Ended(c.Ref)
	looked := func(e *events.Entry) bool {
		return e.Request != nil && e.Request.Resolve != nil && e.Action.Step == c.step() && e.Time.After(by)
	}
	return ended && !slices.ContainsFunc(c.Log, looked), err
}

// accepts reports whether the action is still the one that the job was admitted and reviewed with, or one
// that a person has since agreed to.
func (c *call) accepts(now events.ActionTerms) bool {
	agreed := func(e *events.Entry) bool {
		return e.Request != nil && e.Request.Resolve != nil && e.Action.Name == c.Acting.Name && e.Action.Definition == now.Definition
	}
	return now.Definition != "" && (now.Definition == c.Submission.Actions[c.Acting.Name].Definition || slices.ContainsFunc(c.Log, agreed))
}

func (c *call) redefined(now events.ActionTerms) error {
	if now.Definition == "" {
		return misfit{errors.New("the server's config does not have it: give the job's own with --config")}
	}
	was := c.Submission.Actions[c.Acting.Name].Target
	return misfit{fmt.Errorf("it has been redefined since the job was admitted: it was %s, and is now %s", was, now.Target)}
}

// step is the one whose write this call makes, or undoes.
func (c *call) step() string { return strings.TrimPrefix(c.Acting.Step, events.UndoPrefix) }

// evidence names the seal to write from. The first intent fixes it for later tries and for an undo, although
// the job may have been sealed again since.
func (c *call) evidence() string {
	for _, e := range c.Log {
		if a := e.Action; a != nil && a.Step == c.step() && a.Intent != nil {
			return a.Intent.Evidence
		}
	}
	return c.Seal.Envelope.Digest
}

// file returns a subject of the seal.
func (c *call) file(name string) (events.Blob, error) {
	for _, subject := range c.sealed.Subject {
		if subject.Name == name {
			file, err := c.archive.Stat(subject.Digest.String())
			return file, reading(err)
		}
	}
	return events.Blob{}, refuse("the sealed evidence has no %s", name)
}

// key names a write, and is the same for each try at it. An undo shares it with the write that it undoes.
func (c *call) key() string {
	if c.step() == events.Promotion {
		return c.ID
	}
	return c.ID + "-" + c.step()
}

func (c *call) expand(template string, escape func(string) string) string {
	return config.Expand(template, func(name string) string {
		if input, ok := strings.CutPrefix(name, "input."); ok {
			return escape(c.Spec().Input[input])
		}
		return escape(map[string]string{"job": c.ID, "key": c.key()}[name])
	})
}

// secret reads a credential, and remembers to keep it out of the job's log.
func (c *call) secret(name string) (string, error) {
	value, err := c.config.Secret(name)
	if err != nil {
		return "", misfit{err}
	}
	if value != "" {
		c.secrets = append(c.secrets, redact.Secret{Name: name, Value: value})
	}
	return value, nil
}

// scrub takes this action's secrets out of what the other system said. A reply is data for later steps,
// so nothing else in it is changed.
func (c *call) scrub(detail string, reply json.RawMessage) (string, json.RawMessage) {
	const longest = 2000
	masker := redact.NewMasker(c.secrets)
	if detail = oneLine(masker.String(detail)); len(detail) > longest {
		detail = detail[:longest] + "…"
	}
	if reply != nil {
		reply = asJSON([]byte(masker.String(string(reply))))
	}
	return strings.ToValidUTF8(detail, "\ufffd"), reply
}

// asJSON returns text if it is JSON, and otherwise a JSON string of it.
func asJSON(text []byte) json.RawMessage {
	if events.Embeddable(text) {
		return text
	}
	return marshal(string(text))
}

// marshal is for plain data, which cannot fail.
func marshal[T any](v T) json.RawMessage {
	text, _ := json.Marshal(v)
	return text
}
