package gateway

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"

	"github.com/triplane-run/triplane/pkg/events"
)

// refuse records a denial, and tells the guest why.
func (x *exchange) refuse(reason events.NetworkReason) {
	x.decision.Reason = reason
	x.link.record(x.decision)

	status := http.StatusForbidden
	switch reason {
	case events.NetCredentialRate:
		status = http.StatusTooManyRequests
	case events.NetTooManyConnections:
		status = http.StatusServiceUnavailable
	case events.NetUnresolved, events.NetUpstreamCertificate, events.NetUnreadableResponse:
		status = http.StatusBadGateway
	}
	text := fmt.Sprintf("Triplane blocked this request to %s: %s (%s).", x.link.hostPort(), reason.Explain(), reason)
	if entry := x.link.entry(reason); entry != "" {
		text += fmt.Sprintf("\nTo allow it, add %q to network.allow.", entry)
	}
	x.w.Header().Set("Triplane-Denied", string(reason))
	x.say(status, text)
}

// fail answers for a server that gave no response. The error's own text is not shown, since it may
// quote what the server sent.
func (x *exchange) fail(err error) {
	if reason := refusalIn(err); reason != "" {
		x.refuse(reason)
		return
	}
	cause := "it gave no valid response"
	if refusal, ok := errors.AsType[proxyRefusal](err); ok {
		cause = refusal.Error()
	} else if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		cause = op.Err.Error()
	}
	x.say(http.StatusBadGateway, fmt.Sprintf("Triplane allowed this request, but could not reach %s: %s.", x.link.hostPort(), cause))
}

func (x *exchange) say(status int, text string) {
	if x.in.ProtoMajor == 1 && x.in.ContentLength != 0 {
		x.w.Header().Set("Connection", "close") // The rest of the body is not worth waiting for.
	}
	http.Error(x.w, text, status)
}

// refusalIn returns the reason to deny that lies behind a failure to connect, if it was the gateway's choice.
func refusalIn(err error) events.NetworkReason {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return events.NetUpstreamCertificate
	}
	if errors.Is(err, errTooManyConnections) {
		return events.NetTooManyConnections
	}
	return ""
}

func (l *link) hostPort() string { return net.JoinHostPort(l.host, strconv.Itoa(int(l.port))) }
