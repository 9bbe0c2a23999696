package names

import (
	"fmt"
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

// Query is a guest's question.
type Query struct {
	header   dnsmessage.Header
	question dnsmessage.Question
}

// ParseQuery returns false for a packet that is no standard query, and so is owed no answer.
func ParseQuery(packet []byte) (Query, bool) {
	var parser dnsmessage.Parser
	header, err := parser.Start(packet)
	if err != nil || header.Response || header.OpCode != 0 {
		return Query{}, false
	}
	question, err := parser.Question()
	return Query{header: header, question: question}, err == nil
}

// Name is what was asked about, as it was written.
func (q Query) Name() string { return strings.TrimSuffix(q.question.Name.String(), ".") }

// ForAddress reports whether the guest wants an address of either kind.
func (q Query) ForAddress() bool {
	return q.question.Class == dnsmessage.ClassINET && (q.question.Type == dnsmessage.TypeA || q.question.Type == dnsmessage.TypeAAAA)
}

// Reverse reports whether the guest asks for the name of a made-up address, as some clients do of
// every server that they connect to.
func (q Query) Reverse() bool {
	b := Range().Addr().As4()
	return q.question.Type == dnsmessage.TypePTR && strings.HasSuffix(q.Name(), fmt.Sprintf(".%d.%d.in-addr.arpa", b[1], b[0]))
}

// Answer gives an IPv4 address if one was asked for, and else says that the name has no such record.
func (q Query) Answer(addr netip.Addr) []byte {
	const ttl = 300
	if !q.ForAddress() || q.question.Type != dnsmessage.TypeA {
		return q.Empty()
	}
	return q.reply(dnsmessage.RCodeSuccess, dnsmessage.Resource{
		Header: dnsmessage.ResourceHeader{Name: q.question.Name, Class: dnsmessage.ClassINET, TTL: ttl},
		Body:   &dnsmessage.AResource{A: addr.As4()},
	})
}

// Empty says that the name has no record of the type.
func (q Query) Empty() []byte { return q.reply(dnsmessage.RCodeSuccess) }

// NoSuchName says that the name does not exist, which makes a client give up at once.
func (q Query) NoSuchName() []byte { return q.reply(dnsmessage.RCodeNameError) }

func (q Query) reply(code dnsmessage.RCode, answers ...dnsmessage.Resource) []byte {
	message := dnsmessage.Message{
		Header: dnsmessage.Header{
			ID: q.header.ID, Response: true, Authoritative: true, RCode: code,
			RecursionDesired: q.header.RecursionDesired, RecursionAvailable: true,
		},
		Questions: []dnsmessage.Question{q.question},
		Answers:   answers,
	}
	packet, _ := message.Pack() // A question that cannot be written again gets no answer.
	return packet
}
