package executor

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// A remote box has a gateway session too, which serves no connection. It works out the policy and makes the
// placeholders as for any box, and the provider's firewall is kept in step with it.

// lent is what a remote box's provider has been given.
type lent struct {
	network sandbox.Network
	// credentials names all whose secrets it has had.
	credentials []string
}

// mirrorPatience outlasts a provider's limit on requests a minute.
const mirrorPatience = 3 * time.Minute

// mirror gives a remote box the policy that its session has now, and reports whether that is a new one.
// Calls must not overlap.
func (b *box) mirror(ctx context.Context) (changed bool, err error) {
	remote, is := b.Box.(sandbox.Remote)
	if !is {
		return false, nil
	}
	var n sandbox.Network
	if p, inStep := b.network.Policy(); inStep && !p.Closed() {
		n = sandbox.Network{Policy: p, Placeholders: b.network.Env(), RefusePush: b.terms.RefusePush}
		n.Grants = slices.DeleteFunc(slices.Clone(b.terms.Grants), func(g gateway.Grant) bool { return !g.Under(p) })
	}
	if reflect.DeepEqual(n, b.lent.network) {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, mirrorPatience)
	defer cancel()
	if err = remote.SetNetwork(ctx, n); errors.Is(err, sandbox.ErrUnenforceable) {
		return false, failure(events.ReasonUnenforceable, "%v", err)
	}
	// A call that failed may have arrived.
	b.lent.network = n
	for _, g := range n.Grants {
		if !slices.Contains(b.lent.credentials, g.Name) {
			b.lent.credentials = append(b.lent.credentials, g.Name)
		}
	}
	return true, err
}

// origin is nil for a local box.
func (b *box) origin() *events.RemoteSandbox {
	remote, is := b.Box.(sandbox.Remote)
	if !is {
		return nil
	}
	origin := remote.Origin()
	origin.Credentials = slices.Clone(b.lent.credentials)
	return &origin
}

// regions are those in which the job may run, or none if it may run in any.
func (a *assignment) regions() []string {
	s := a.submission
	if s.Region == "" {
		return s.Within
	}
	return slices.DeleteFunc(append([]string{s.Region}, s.Failover...), func(region string) bool {
		return len(s.Within) > 0 && !slices.Contains(s.Within, region)
	})
}
