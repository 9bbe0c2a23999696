package intake

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/ceiling"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/admit"
)

// submission holds a new job to the operator's rules, and gives it its inputs. A job that is known already is
// not judged again: the caller may only be asking what became of it.
func (s *Service) submission(ctx context.Context, known job.Job, stated contract.Job, retryOf retrial) (*events.Submission, error) {
	if known.Exists() {
		return s.repeated(known, stated)
	}
	executors, err := fleet.Live(ctx, s.bus)
	if err != nil {
		return nil, err
	}
	drives, err := s.drivesFor(ctx, known.Tenant, stated)
	if err != nil {
		return nil, err
	}
	submission, err := admit.Job(known.Tenant, stated, s.Config, executors, drives...)
	if err != nil {
		return nil, err
	}
	pinned, err := s.retried(ctx, events.Ref{Tenant: known.Tenant, ID: retryOf.ID}, stated)
	if err == nil {
		err = s.fixImage(ctx, known.Ref, submission, retryOf.image)
	}
	if err == nil && submission.Image != nil {
		err = admit.Placeable(submission, s.Config, executors)
	}
	if err == nil {
		err = s.shareUploads(known.Ref, submission)
	}
	if err == nil {
		err = s.copyObjects(ctx, known.Ref, submission, pinned)
	}
	return submission, err
}

// retried returns the objects of the job that this one tries again, if it does. That job's terms may come from a
// contract that the operator has since withdrawn, which under a policy ends its use.
func (s *Service) retried(ctx context.Context, old events.Ref, stated contract.Job) (map[string]events.Object, error) {
	if old.ID == "" {
		return nil, nil
	}
	if name := stated.ContractName; name != "" && s.Config.Governed() {
		registered, err := s.registered(old.Tenant, name)
		if err != nil {
			return nil, err
		}
		if registered.Job == nil {
			return nil, contract.Problems{{Field: "contract", Message: name + " is no longer registered", Fix: "send another job, with `retry ID JOB.yaml`"}}
		}
	}
	head, err := s.logs.Load(ctx, old)
	if !head.Exists() {
		return nil, err
	}
	return head.Submission.Objects, err
}

// repeated returns the submission of a job that was sent before, if this is the same job. The scheduler settles
// races. Here there is none, and the caller can be told more.
func (s *Service) repeated(known job.Job, stated contract.Job) (*events.Submission, error) {
	fingerprint, err := admit.Fingerprint(stated, s.Config)
	if err != nil || fingerprint == known.Submission.Fingerprint {
		return new(*known.Submitted()), err
	}
	first := admit.Canonical(ceiling.Original(known.Submitted()), s.Config)
	changed := changedFields(first, admit.Canonical(stated, s.Config))
	if len(changed) == 0 {
		return new(*known.Submitted()), nil // a retry, which has hosts where the file names their set
	}
	return nil, events.Refuse(events.Conflict, "the idempotency key or request id belongs to the job %s, which differs from this one in: %s",
		known.ID, strings.Join(changed, ", "))
}

// changedFields names the top-level fields in which two jobs differ.
func changedFields(a, b contract.Job) []string {
	var fields [2]map[string]json.RawMessage
	for i, j := range []contract.Job{a, b} {
		text, _ := json.Marshal(j) // both have been fingerprinted
		_ = json.Unmarshal(text, &fields[i])
	}
	both := maps.Clone(fields[0])
	maps.Copy(both, fields[1])
	return slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(name string) bool { return bytes.Equal(fields[0][name], fields[1][name]) })
}
