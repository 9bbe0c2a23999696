package placement

import (
	"cmp"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Terms is all that a job asks of a driver. Tickets store it, and older ones hold an execution plane in its
// place, so a field that both have keeps the plane's name.
type Terms struct {
	Isolation             contract.Isolation  `json:"isolation,omitempty"`
	Resources             contract.Resources  `json:"resources,omitzero"`
	SessionTimeoutSeconds int                 `json:"session_timeout_seconds,omitempty"`
	Filesystem            contract.Filesystem `json:"filesystem,omitzero"`

	Features     []events.Feature     `json:"features,omitempty"`
	NetworkModes []events.NetworkMode `json:"network_modes,omitempty"`
	Rules        []events.RuleKind    `json:"rules,omitempty"`
	// Platforms are those of an OCI image, once intake has fixed it.
	Platforms []string `json:"platforms,omitempty"`

	// anyAmount says that Resources tells only which are capped.
	anyAmount bool
}

// TermsOf returns a job's terms.
func TermsOf(s *events.Submission) Terms {
	c := s.Job.Contract
	e, commands := c.Execution, only(s.Job.Commands(), contract.Step.Sandboxed)
	onHost := cmp.Or(e.Image, contract.HostImage) == contract.HostImage
	open := e.Network.Initial == contract.AllowAll
	narrowed := only(commands, func(step contract.Step) bool { return step.Network != nil })
	listed := len(e.Network.Allow)+len(e.Network.Deny) > 0 || slices.Contains(c.Control.PauseBefore, contract.ScopeExpansion) ||
		slices.ContainsFunc(narrowed, func(step contract.Step) bool { return len(step.Network.Allow) > 0 })

	t := Terms{
		Isolation: e.Isolation, Resources: e.Resources, SessionTimeoutSeconds: e.SessionTimeoutSeconds,
		Filesystem: contract.Filesystem{Write: e.Filesystem.Write}, Rules: rulesOf(s),
		Features: those(map[events.Feature]bool{
			events.FeatureHostImage:     onHost,
			events.FeatureOCIImages:     !onHost,
			events.FeatureCommands:      len(e.Commands) > 0,
			events.FeatureSnapshots:     len(commands) > 1 || c.Cleanup.KeepsWorkspace() || e.Persistent || s.PoolSnapshot+s.Job.SandboxTerms().Snapshot != "",
			events.FeatureDenialReports: slices.Contains(c.Evidence.Required, contract.DeniedNetworkAttempts),
			events.FeatureDrives:        len(e.Drives) > 0,
			events.FeatureBrokering:     len(s.Grants) > 0,
		}),
		NetworkModes: those(map[events.NetworkMode]bool{
			events.NetworkNone: !open || len(narrowed) > 0, events.NetworkAllowList: listed, events.NetworkOpen: open,
		}),
	}
	if t.SessionTimeoutSeconds == contract.DefaultSessionSeconds {
		t.SessionTimeoutSeconds = 0 // Life lowers it
	}
	if s.Image != nil {
		t.Platforms = s.Image.Platforms
	}
	return t
}

// those lists the keys that are true, in order.
func those[K cmp.Ordered](set map[K]bool) (keys []K) {
	for key, in := range set {
		if in {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// runsOn reports whether the image has a platform such as linux/arm64, in any variant.
func (t Terms) runsOn(platform string) bool {
	return len(t.Platforms) == 0 || slices.ContainsFunc(t.Platforms, func(its string) bool { return strings.HasPrefix(its+"/", platform+"/") })
}

// driverPlatforms are all that any driver runs on.
var driverPlatforms = []string{"linux/amd64", "linux/arm64"}

// shared leaves out what a submitter can vary without end. A driver that suits the terms suits these.
func (t Terms) shared() Terms {
	// It is kept that a resource is capped, and not at what.
	asked := t.Resources
	t.Resources = contract.Resources{CPU: anyOf(asked.CPU) / 1000, Memory: anyOf(asked.Memory), Disk: anyOf(asked.Disk), Processes: anyOf(asked.Processes)}
	t.SessionTimeoutSeconds, t.Filesystem, t.anyAmount = 0, contract.Filesystem{}, true
	if len(t.Platforms) > 0 {
		t.Platforms = append(only(driverPlatforms, t.runsOn), "other") // so that the list does not become empty, which is any
	}
	return t
}

func anyOf[T ~int | ~int64 | ~float64](amount T) T {
	if amount > 0 {
		return 1
	}
	return 0
}
