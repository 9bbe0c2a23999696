package events

import "time"

// Decision is one line of network.jsonl.
type Decision struct {
	Time    time.Time `json:"time"`
	Step    string    `json:"step"`
	Try     int       `json:"try,omitempty"`
	Verdict Verdict   `json:"verdict"`
	// Host is a name or an address. It is "*" in a line that sums up too many hosts to list.
	Host string `json:"host"`
	// Port is zero for a lookup.
	Port uint16 `json:"port"`
	// Method and Path are empty unless the gateway saw an HTTP request. Path never holds the query.
	Method string        `json:"method"`
	Path   string        `json:"path"`
	Reason NetworkReason `json:"reason"`
	// Protocol is dns, http, https, tls for a connection left unopened, tcp, or connect for a server that
	// was dialled before the guest had spoken.
	Protocol string `json:"protocol,omitempty"`
	// Address is what Host resolved to or, for a lookup, the resolver that the guest meant to ask.
	Address string `json:"address,omitempty"`
	// Claimed is the other host that the guest named, in SNI or in a Host header.
	Claimed string `json:"claimed,omitempty"`
	// Credential names the credentials that were added or refused, joined by commas.
	Credential string `json:"credential,omitempty"`
	// Count is set on a line that stands for that many decisions which have no line of their own.
	Count int `json:"count,omitempty"`
}

// Verdict says whether the gateway let something through.
type Verdict string

// The verdicts.
const (
	Allow Verdict = "allow"
	Deny  Verdict = "deny"
)

// NetworkReason is why the gateway decided as it did. The zero value denies.
type NetworkReason string

// The reasons to allow.
const (
	NetRule     NetworkReason = "rule"
	NetAllowAll NetworkReason = "allow_all"
	NetGranted  NetworkReason = "granted"
)

// The reasons to deny. Explain says what each means.
const (
	NetNotAllowed          NetworkReason = "not_allowed"
	NetNotInStep           NetworkReason = "not_in_step"
	NetDenyRule            NetworkReason = "deny_rule"
	NetMethod              NetworkReason = "method_not_allowed"
	NetPath                NetworkReason = "path_not_allowed"
	NetAmbiguousPath       NetworkReason = "ambiguous_path"
	NetBadRequest          NetworkReason = "bad_request"
	NetNotHTTP             NetworkReason = "not_http"
	NetTunnel              NetworkReason = "tunnel"
	NetHostMismatch        NetworkReason = "host_mismatch"
	NetPrivateAddress      NetworkReason = "private_address"
	NetOwnPort             NetworkReason = "own_port"
	NetBadName             NetworkReason = "bad_name"
	NetUnresolved          NetworkReason = "unresolved"
	NetTooManyNames        NetworkReason = "too_many_names"
	NetTooManyConnections  NetworkReason = "too_many_connections"
	NetHandshake           NetworkReason = "handshake_failed"
	NetUpstreamCertificate NetworkReason = "upstream_certificate"
	NetPush                NetworkReason = "push_not_allowed"
	NetCredentialScope     NetworkReason = "credential_scope"
	NetCredentialPlainHTTP NetworkReason = "credential_plain_http"
	NetCredentialReadOnly  NetworkReason = "credential_read_only"
	NetCredentialRate      NetworkReason = "credential_rate"
	NetUnreadableResponse  NetworkReason = "unreadable_response"
	NetTightened           NetworkReason = "tightened"
)

// Allows reports whether r is a reason to allow.
func (r NetworkReason) Allows() bool { return r == NetRule || r == NetAllowAll || r == NetGranted }

// Explain puts a reason to deny into words. Any other reason is returned as it is.
func (r NetworkReason) Explain() string {
	for _, known := range explanations {
		if known.reason == r {
			return known.text
		}
	}
	return string(r)
}

var explanations = [...]struct {
	reason NetworkReason
	text   string
}{
	{NetNotAllowed, "the contract does not allow this host and port"},
	{NetNotInStep, "the step's network list leaves it out"},
	{NetDenyRule, "the contract's deny list covers it"},
	{NetMethod, "no rule for this host allows the method"},
	{NetPath, "no rule for this host allows the path"},
	{NetAmbiguousPath, "servers could read the path in more than one way"},
	{NetBadRequest, "no valid HTTP request could be read"},
	{NetNotHTTP, "only HTTP may pass on this port"},
	{NetTunnel, "CONNECT is never forwarded; connect to the host itself"},
	{NetHostMismatch, "the name that was looked up, the TLS server name and the Host header must agree"},
	{NetPrivateAddress, "the address is private or reserved, and neither a CIDR rule nor the operator vouches for it"},
	{NetOwnPort, "the address is one of Triplane's own"},
	{NetBadName, "it is not a host name, or an address that this job was given for one"},
	{NetUnresolved, "the name could not be resolved"},
	{NetTooManyNames, "the job has used too many different names"},
	{NetTooManyConnections, "the job has too many connections or requests open"},
	{NetHandshake, "the client gave up the TLS handshake; it may not trust the job's CA, or may pin a certificate"},
	{NetUpstreamCertificate, "the server's certificate could not be verified"},
	{NetPush, "the contract's authority does not let the job write to a repository"},
	{NetCredentialScope, "the credential is not granted for this port, method and path"},
	{NetCredentialPlainHTTP, "the credential is not sent without TLS"},
	{NetCredentialReadOnly, "the credential is granted for reading only"},
	{NetCredentialRate, "the credential's rate is used up"},
	{NetUnreadableResponse, "the response is compressed in a way that cannot be checked for the credential"},
	{NetTightened, "the policy was narrowed while the connection was open"},
}
