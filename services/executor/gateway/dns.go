package gateway

import (
	"encoding/binary"
	"io"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway/names"
	"github.com/triplane-run/triplane/services/executor/gateway/policy"
)

// answer gives denied names an address too, so that the client goes on to connect and can be told why not.
func (st *step) answer(query names.Query, server netip.Addr) []byte {
	deny := func(host string, reason events.NetworkReason, entry string) {
		d := events.Decision{Host: host, Reason: reason, Protocol: "dns", Address: server.String()}
		_ = st.journal.Record(d, entry) // The error comes out when the step ends.
	}
	if query.Reverse() {
		return query.NoSuchName()
	}
	name, err := contract.CanonicalHost(query.Name())
	if _, notAddress := netip.ParseAddr(name); err != nil || notAddress == nil {
		deny(printable(query.Name()), events.NetBadName, "")
		return query.NoSuchName()
	}

	reason := st.policy.Load().Judge(policy.Ask{Use: policy.Lookup, Host: name})
	switch {
	case reason.Allows():
	case strings.HasSuffix("."+name, ".localhost"): // The guest's own servers are its own business.
		return query.Answer(netip.AddrFrom4([4]byte{127, 0, 0, 1}))
	case reason == events.NetNotAllowed && query.ForAddress():
		deny(name, reason, policy.Entry(name, 0))
	default:
		deny(name, reason, "")
	}
	if !query.ForAddress() {
		return query.Empty()
	}
	addr, ok := st.session.names.Assign(name, reason.Allows())
	if ok {
		return query.Answer(addr)
	}
	if reason.Allows() {
		deny(name, events.NetTooManyNames, "")
	}
	return query.NoSuchName()
}

// serveDNS answers queries over TCP, and ends at the first thing that is not one.
func (l *link) serveDNS(server netip.Addr) {
	for {
		_ = l.guest.SetDeadline(time.Now().Add(patience))
		var length uint16
		if binary.Read(l.guest, binary.BigEndian, &length) != nil {
			return
		}
		_ = l.guest.SetDeadline(time.Now().Add(shortPatience))
		packet, _ := io.ReadAll(io.LimitReader(l.guest, int64(length))) // What is cut short does not parse.
		query, ok := names.ParseQuery(packet)
		if !ok {
			l.record(events.Decision{Reason: events.NetBadName, Protocol: "dns"})
			return
		}
		answer := l.step.answer(query, server)
		if _, err := l.guest.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...)); err != nil {
			return
		}
	}
}

// printable makes a guest's text safe to show on a terminal.
func printable(s string) string {
	quoted := strconv.QuoteToASCII(s)
	return quoted[1 : len(quoted)-1]
}
