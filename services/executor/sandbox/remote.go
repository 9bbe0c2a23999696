package sandbox

import (
	"context"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway/broker"
	"github.com/triplane-run/triplane/services/executor/gateway/policy"
)

// Remote is a Box at a provider, whose firewall stands in the Gateway's place. It ignores Spec.Gateway, and can
// reach nothing until it is given a Network.
type Remote interface {
	Box
	// SetNetwork returns once the provider has the policy, in place of the last. It may overlap any other call.
	// It fails with ErrUnenforceable, having changed nothing, if the provider's rules cannot say it.
	SetNetwork(ctx context.Context, n Network) error
	// Origin is what the provider says that it runs.
	Origin() events.RemoteSandbox
}

// Network is a policy as data. The zero value denies everything.
type Network struct {
	Policy policy.Policy
	// Grants hold secrets. Placeholders is what the guest has in their place, by variable.
	Grants       []broker.Grant
	Placeholders map[string]string
	// RefusePush denies every git push that the firewall can read.
	RefusePush bool
}

// Owner is the assignment that a box is for.
type Owner struct {
	Job      events.Ref
	Executor string
	Epoch    int
}
