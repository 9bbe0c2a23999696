package view

import (
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/triplane-run/triplane/pkg/events"
)

// Blocked lists what the gateway refused, each with the reason and what would allow it.
func (s *Screen) Blocked(blocked []events.Blocked) {
	for _, b := range blocked {
		line := "blocked " + destination(b)
		if b.Count > 1 {
			line += fmt.Sprintf(" %d times", b.Count)
		}
		if b.Step != "" {
			line += " in step " + b.Step
		}
		if b.Method != "" {
			line += ", " + strings.TrimSpace(b.Method+" "+b.Path)
		}
		s.Warn(fmt.Sprintf("%s: %s (%s)", line, events.NetworkReason(b.Reason).Explain(), b.Reason))
		if remedy := remedy(b); remedy != "" {
			s.Say(Yellow, "  to allow it: %s", remedy)
		}
		if b.More > 0 {
			s.Warn(fmt.Sprintf("denials not shown: %d more; see network.jsonl in the evidence", b.More))
		}
	}
}

func destination(b events.Blocked) string {
	if b.Port == 0 {
		return b.Host
	}
	return net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
}

// remedy is empty where no setting would help, or none should be suggested.
func remedy(b events.Blocked) string {
	const offline = "checks default to deny_all, so list %q in this check's own network"
	switch reason := events.NetworkReason(b.Reason); {
	case b.Allow != "" && b.OfflineCheck:
		return fmt.Sprintf("execution_plane.network.allow: [%q]; "+offline+" too", b.Allow, b.Allow)
	case b.Allow != "":
		return fmt.Sprintf("execution_plane.network.allow: [%q], or --allow %s", b.Allow, b.Allow)
	case reason == events.NetNotInStep && b.OfflineCheck:
		return fmt.Sprintf(offline, destination(b))
	case reason == events.NetNotInStep:
		return fmt.Sprintf("cover %q, with the method and path, in this step's own network", destination(b))
	default:
		return remedies[reason]
	}
}

var remedies = map[events.NetworkReason]string{
	events.NetMethod:              "add the method to this host's rule, in execution_plane.network.allow and in the step's network",
	events.NetPath:                "add the path to this host's rule, in execution_plane.network.allow and in the step's network",
	events.NetPush:                "set execution_plane.authority.repository to write, or leave the push to an action",
	events.NetCredentialScope:     "widen the credential's host, methods or paths in the operator's config",
	events.NetCredentialPlainHTTP: "use https, or set the credential's plain_http in the operator's config",
	events.NetCredentialReadOnly:  "use a credential with repository: write, and give the contract that authority",
	events.NetCredentialRate:      "send fewer requests, or raise the credential's rate in the operator's config",
}
