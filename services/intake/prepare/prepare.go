// Package prepare turns a job file into the submission that the scheduler logs. It merges the file with its
// registered contract, has admit judge it, fixes its image, and gives it its own copy of each input.
package prepare

import (
	"context"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/config"
	"github.com/triplane-run/triplane/internal/drive"
	"github.com/triplane-run/triplane/internal/fleet"
	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/joblog"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/admit"
	"github.com/triplane-run/triplane/services/intake/finder"
)

// Preparer works for every tenant.
type Preparer struct {
	Bus    *bus.Bus
	Config *config.Config
	Stores *stores.Set
	Logs   *joblog.Log
	Finder *finder.Finder
}

// Retrial is the job that a new one tries again, if there is one.
type Retrial struct {
	job.Job
	// Image is the one to run again, even if its tag has moved. A replacement has none.
	Image *events.Image
}

// Submission holds a new job to the operator's rules, and gives it its inputs. A job that is known already is
// not judged again: the caller may only be asking what became of it.
func (p *Preparer) Submission(ctx context.Context, known job.Job, stated contract.Job, retryOf Retrial) (*events.Submission, error) {
	if known.Exists() {
		return p.repeated(known, stated)
	}
	executors, err := fleet.Live(ctx, p.Bus)
	if err != nil {
		return nil, err
	}
	drives, err := p.drivesFor(ctx, known.Tenant, stated)
	if err != nil {
		return nil, err
	}
	submission, err := admit.Job(known.Tenant, stated, p.Config, executors, drives...)
	if err != nil {
		return nil, err
	}
	pinned, err := p.retried(ctx, events.Ref{Tenant: known.Tenant, ID: retryOf.ID}, stated)
	if err == nil {
		err = p.checkRoom(ctx, known.Tenant, submission.Job.SandboxKey())
	}
	if err == nil {
		err = p.fixImage(ctx, known.Ref, submission, retryOf.Image)
	}
	if err == nil && submission.Image != nil {
		err = admit.Placeable(submission, p.Config, executors)
	}
	if err == nil {
		err = p.shareUploads(known.Ref, submission)
	}
	if err == nil {
		err = p.copyObjects(ctx, known.Ref, submission, pinned)
	}
	return submission, err
}

// retried returns the objects of the job that this one tries again, if it does. That job's terms may come from a
// contract that the operator has since withdrawn, which under a policy ends its use.
func (p *Preparer) retried(ctx context.Context, old events.Ref, stated contract.Job) (map[string]events.Object, error) {
	if old.ID == "" {
		return nil, nil
	}
	if name := stated.ContractName; name != "" && p.Config.Governed() {
		registered, err := p.registered(old.Tenant, name)
		if err != nil {
			return nil, err
		}
		if registered.Job == nil {
			return nil, contract.Problems{{Field: "contract", Message: name + " is no longer registered", Fix: "send another job, with `retry ID JOB.yaml`"}}
		}
	}
	head, err := p.Logs.Load(ctx, old)
	if !head.Exists() {
		return nil, err
	}
	return head.Submission.Objects, err
}

// drivesFor lists a tenant's drives, unless the job mounts none.
func (p *Preparer) drivesFor(ctx context.Context, tenant string, job contract.Job) ([]events.Drive, error) {
	if len(job.Contract.Execution.Drives) == 0 {
		return nil, nil
	}
	t, err := drive.Registry{Bus: p.Bus, Stores: p.Stores, Tenant: tenant}.Read(ctx)
	return t.List(time.Now()), err
}
