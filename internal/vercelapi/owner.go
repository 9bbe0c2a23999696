package vercelapi

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"

	"github.com/triplane-run/triplane/pkg/events"
)

// NamePrefix starts the name of every sandbox that Triplane makes.
const NamePrefix = "triplane-"

// TagJob holds the id of a sandbox's job.
const TagJob = "triplane-job"

const tagTenant, tagExecutor, tagEpoch = "triplane-tenant", "triplane-executor", "triplane-epoch"

// Owner is the assignment that a sandbox is for. Two deployments that share a project may have a job of the
// same id, but never an executor of the same name, so a job's log proves whose a sandbox is. The zero value is
// for a sandbox of no job, which only its maker deletes.
type Owner struct {
	Job      events.Ref
	Executor string
	Epoch    int
}

// Name is the name in Vercel of the owner's box.
func (o Owner) Name(box string) string {
	if o == (Owner{}) {
		return NamePrefix + box
	}
	sum := sha256.Sum256([]byte(o.Executor))
	return fmt.Sprintf("%s%s-%x", NamePrefix, box, sum[:4])
}

// Tags are what its sandboxes carry.
func (o Owner) Tags() map[string]string {
	if o == (Owner{}) {
		return nil
	}
	return map[string]string{tagTenant: o.Job.Tenant, TagJob: o.Job.ID, tagExecutor: o.Executor, tagEpoch: strconv.Itoa(o.Epoch)}
}

// Owner reads the tags. A fork inherits them, so the name must be one of the owner's too.
func (s Sandbox) Owner() (o Owner, tagged bool) {
	epoch, err := strconv.Atoi(s.Tags[tagEpoch])
	o = Owner{Job: events.Ref{Tenant: s.Tags[tagTenant], ID: s.Tags[TagJob]}, Executor: s.Tags[tagExecutor], Epoch: epoch}
	named := strings.HasPrefix(s.Name, NamePrefix+o.Job.ID+"-") && strings.HasSuffix(s.Name, strings.TrimPrefix(o.Name(""), NamePrefix))
	return o, err == nil && named && events.ValidTenant(o.Job.Tenant) && events.ValidID(o.Job.ID)
}
