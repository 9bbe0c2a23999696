//go:build linux && (amd64 || arm64)

package native

import (
	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/local"
	"github.com/triplane-run/triplane/services/executor/local/jail"
	"github.com/triplane-run/triplane/services/executor/local/programs"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

// agentName is the argv[0] of a box's first process.
const agentName = "triplane-guest"

// Init must be among the first calls in main, and in TestMain. In a process that the driver started as a
// guest agent it does that work, and never returns.
func Init() { jail.AgentMain(agentName) }

// New returns the driver for a machine.
func New(m *local.Machine) sandbox.Driver { return m.Driver(jailOnly{m}) }

// jailOnly is the runtime that adds nothing to the jail.
type jailOnly struct{ machine *local.Machine }

func (j jailOnly) Profile(p placement.Profile) placement.Profile {
	p.Driver, p.Isolation, p.Runtime = "native", contract.Namespace, "linux "+j.machine.Kernel
	local.Offer(&p, events.FeatureCommands, programs.Available())
	local.Offer(&p, events.FeatureWritableImage, j.machine.Overlays())
	return p
}

func (jailOnly) Launch(spec sandbox.Spec, _ *jail.Config) (local.Launch, error) {
	return local.Launch{Name: agentName, Uniform: true, Limits: spec.Resources, TakesDisk: true}, nil
}
