package prepare

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/admit"
)

// repeated returns the submission of a job that was sent before, if this is the same job. The scheduler settles
// races. Here there is none, and the caller can be told more.
func (p *Preparer) repeated(known job.Job, stated contract.Job) (*events.Submission, error) {
	fingerprint, err := admit.Fingerprint(stated, p.Config)
	if err != nil || fingerprint == known.Submission.Fingerprint {
		return new(*known.Submitted()), err
	}
	first := admit.Canonical(ceiling.Original(known.Submitted()), p.Config)
	changed := ChangedFields(first, admit.Canonical(stated, p.Config))
	if len(changed) == 0 {
		return new(*known.Submitted()), nil // a retry, which has hosts where the file names their set
	}
	return nil, events.Refuse(events.Conflict, "the idempotency key or request id belongs to the job %s, which differs from this one in: %s",
		known.ID, strings.Join(changed, ", "))
}

// OtherTerms names the fields in which a job differs from the open one. Whoever comes back to a sandbox need not
// repeat how it was made, but never gets other terms than they asked for.
func (p *Preparer) OtherTerms(open job.Job, stated contract.Job) []string {
	first, second := admit.Canonical(ceiling.Original(open.Submitted()), p.Config), admit.Canonical(stated, p.Config)
	if second.Source == nil {
		first.Source = nil
	}
	return slices.DeleteFunc(ChangedFields(first, second), func(field string) bool { return field == "name" || field == "labels" })
}

// ChangedFields names the top-level fields in which two jobs differ.
func ChangedFields(a, b contract.Job) []string {
	var fields [2]map[string]json.RawMessage
	for i, j := range []contract.Job{a, b} {
		text, _ := json.Marshal(j) // each was read from a job file
		_ = json.Unmarshal(text, &fields[i])
	}
	both := maps.Clone(fields[0])
	maps.Copy(both, fields[1])
	return slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(name string) bool { return bytes.Equal(fields[0][name], fields[1][name]) })
}
