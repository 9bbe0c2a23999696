package sandbox

import "github.com/triplane-run/triplane/pkg/events"

// Refinements are features that no contract asks for. A driver has each unless its profile gives a reason under
// Missing, and the conformance suite holds it to all the others.
const (
	// OwnGateway hands all of a guest's traffic to the Gateway. A driver without it makes each box a Remote.
	OwnGateway events.Feature = "own_gateway"
	// ClosedKernel filters system calls, and hides the kernel's controls and the machine's other folders.
	ClosedKernel events.Feature = "closed_kernel"
	// Metering gives a command's PeakMemory, and says when the limit on processes has refused a fork.
	Metering events.Feature = "metering"
	// FlowControl makes a command wait while its output is not being read.
	FlowControl events.Feature = "flow_control"
)
