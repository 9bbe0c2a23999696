package view

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/pkg/events"
)

func TestTheStatusSaysWhoWhereAndAtWhatCost(t *testing.T) {
	var out strings.Builder
	NewScreen(&out).Status(events.Status{
		ID: "id", State: events.Queued, Reason: events.ReasonTenantLimit, Message: "at its limit", SubmittedBy: "ci",
		Region: "us", Pool: "spare", Failover: &events.Failover{From: "eu", To: "us"},
		Cost: &events.Cost{Amount: 0.001234, Currency: "EUR", SandboxSeconds: 61.5, CPUSeconds: 30, GiBSeconds: 12.24},
	})
	assert.Equal(t, `job id: queued, tenant_limit: at its limit
  by        ci
  region    us, in the pool spare
  failover  from eu, which was down, to us
  cost      0.0012 EUR (61.5 sandbox, 30.0 CPU and 12.2 GiB seconds)
`, out.String())

	out.Reset()
	NewScreen(&out).Summary(events.Status{ID: "id", State: events.Succeeded, SubmittedBy: "root", Region: "local", Pool: "default"})
	assert.Equal(t, "job id: succeeded\n", out.String(), "after a run on a laptop")
}
