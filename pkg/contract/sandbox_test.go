package contract_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
)

func TestASandboxFieldThatCouldNotBeHonouredIsRefused(t *testing.T) {
	const (
		steps    = "steps: [{run: make}]\n"
		keeps    = "agent_compute_contract: {execution_plane: {persistent: true}}\n"
		named    = "contract: c\nnamespace: a\n"
		snapshot = "sandbox: {snapshot: snap-0a1b2c3d4e5f60718293}\n"
	)
	for _, c := range []struct{ job, registered, want string }{
		{job: steps + keeps, want: "give sandbox.key or namespace"},
		{job: steps + keeps + "namespace: a/b", want: "not a valid name"},
		{job: steps + "sandbox: {on_create: [{run: make}]}", want: "keeps no filesystem"},
		{job: steps + "sandbox: {snapshots: {keep_last: 2}}", want: "keeps no filesystem"},
		{job: steps + "sandbox: {idle_timeout: 1m}", want: "no step is open"},
		{job: steps + "sandbox: {snapshot: latest}", want: "not the id of a snapshot"},
		{job: steps + keeps + "sandbox: {key: a, snapshots: {keep_last: 0}}", want: "cannot be 0"},
		{job: steps + keeps + "sandbox: {key: a, on_resume: [{sleep: 1s}]}", want: "can only run commands"},
		{job: steps + keeps + "sandbox: {key: a, on_resume: [{name: step-1, run: make}]}", want: "is also the name of"},
		{job: named + steps + "sandbox: {on_create: [{run: make}]}", registered: keeps + "checks: [{run: test}]", want: "could change unseen"},
		{job: named + steps + snapshot, registered: keeps + "checks: [{run: test}]", want: "cannot choose the files"},
		{job: named + "sandbox: {on_resume: [{run: make}]}", registered: keeps + steps, want: "cannot add to them"},
		{job: "contract: c\nsandbox: {key: a}", registered: keeps + steps},
		{job: steps + snapshot},
	} {
		var registered *contract.Job
		if c.registered != "" {
			doc, err := contract.Parse("c.yaml", []byte(c.registered))
			require.NoError(t, err)
			registered = &doc.Job
		}
		doc, err := contract.Parse("job.yaml", []byte(c.job))
		if err == nil {
			_, err = contract.Resolve(doc.Job, registered)
		}
		if c.want == "" {
			assert.NoError(t, err, c.job)
		} else {
			assert.ErrorContains(t, err, c.want, c.job)
		}
	}
}
