package summary

import (
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
)

// maxRequests is how many kinds of allowed request a summary lists, and how many of denied ones.
const maxRequests = 250

// Traffic sums up network.jsonl.
type Traffic struct {
	// Allowed and Denied count every decision, listed or not.
	Allowed int `json:"allowed"`
	Denied  int `json:"denied"`
	// Requests has the denied ones first, and each in the order that they were first made.
	Requests []Requests `json:"requests"`
	// Unlisted counts the decisions for which Requests had no room.
	Unlisted int `json:"unlisted,omitempty"`
	// Unobserved says that a driver saw none of the traffic, so that there may have been more.
	Unobserved bool `json:"unobserved,omitempty"`
}

// Requests is the decisions of one step that were alike.
type Requests struct {
	Verdict events.Verdict `json:"verdict"`
	Step    string         `json:"step"`
	Host    string         `json:"host"`
	// Port is zero for a lookup.
	Port   uint16               `json:"port"`
	Method string               `json:"method,omitempty"`
	Path   string               `json:"path,omitempty"`
	Reason events.NetworkReason `json:"reason"`
	// Why is the Reason in words.
	Why        string    `json:"why"`
	Credential string    `json:"credential,omitempty"`
	Count      int       `json:"count"`
	First      time.Time `json:"first"`
}

// Denials returns the Requests that were denied.
func (t Traffic) Denials() []Requests {
	return slices.DeleteFunc(slices.Clone(t.Requests), func(r Requests) bool { return r.Verdict == events.Allow })
}

// Destination writes a host with its port, and a lookup as "DNS host".
func Destination(host string, port uint16) string {
	switch {
	case port != 0:
		return net.JoinHostPort(host, strconv.Itoa(int(port)))
	case host == "*":
		return "other hosts"
	default:
		return "DNS " + host
	}
}

func traffic(decisions []events.Decision) Traffic {
	var (
		t               Traffic
		allowed, denied []Requests
		places          = map[Requests]int{}
	)
	for _, d := range decisions {
		list, total, count := &denied, &t.Denied, max(d.Count, 1)
		if d.Verdict == events.Allow {
			list, total = &allowed, &t.Allowed
		}
		*total += count
		kind := Requests{Verdict: d.Verdict, Step: d.Step, Host: d.Host, Port: d.Port, Method: d.Method, Path: d.Path, Reason: d.Reason, Credential: d.Credential}
		switch i, seen := places[kind]; {
		case seen:
			(*list)[i].Count += count
		case len(*list) == maxRequests:
			t.Unlisted += count
		default:
			places[kind] = len(*list)
			kind.Why, kind.Count, kind.First = why(d.Reason), count, d.Time.UTC()
			*list = append(*list, kind)
		}
	}
	t.Requests = append([]Requests{}, slices.Concat(denied, allowed)...)
	return t
}

func why(reason events.NetworkReason) string {
	switch reason {
	case events.NetRule:
		return "a rule of the contract allows it"
	case events.NetAllowAll:
		return "the contract allows any public address"
	case events.NetGranted:
		return "a reviewer granted it"
	default:
		return reason.Explain()
	}
}
