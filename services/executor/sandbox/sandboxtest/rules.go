//go:build linux

package sandboxtest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/executor/gateway"
	"github.com/triplane-run/triplane/services/executor/gateway/ca"
	"github.com/triplane-run/triplane/services/executor/sandbox"
)

const (
	apiHost = "api.test"
	secret  = "sk-only-the-gateway-has-this"
)

// online is a box behind the real gateway, whose contract allows one server on loopback.
type online struct {
	testBox
	session *gateway.Session
	url     string
	// authorized counts the requests that reached the server with the secret.
	authorized *atomic.Int32
}

func (f *fixture) online() online {
	f.restsOn(sandbox.OwnGateway)
	o := online{authorized: new(atomic.Int32)}
	company, err := ca.New()
	require.NoError(f, err)
	cert, err := company.Issue(apiHost)
	require.NoError(f, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer "+secret {
			o.authorized.Add(1)
		}
		body, _ := io.ReadAll(r.Body) // the guest sees a cut in what comes back
		_, _ = w.Write(append(body, r.Header.Get("Authorization")...))
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{*cert}}
	server.StartTLS()
	f.Cleanup(server.Close)
	address := netip.MustParseAddrPort(server.Listener.Addr().String())
	o.url = fmt.Sprintf("https://%s:%d", apiHost, address.Port())

	options := gateway.Options{
		Hosts: map[string]netip.Addr{apiHost: address.Addr()}, ExtraCAFile: f.TempDir() + "/ca.pem",
		Resolver: &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
			f.Error("the gateway looked a name up")
			return nil, errors.ErrUnsupported
		}},
	}
	require.NoError(f, os.WriteFile(options.ExtraCAFile, company.PEM(), 0o600))
	g, err := gateway.New(options)
	require.NoError(f, err)
	o.session, err = g.Open(gateway.Job{
		Network: contract.Network{
			Allow:          []contract.NetworkRule{{Host: apiHost, Ports: []uint16{address.Port()}, Methods: []string{"POST"}, Paths: []string{"/open", "/v1/**"}}},
			CredentialMode: contract.HostBrokered,
		},
		Grants: []gateway.Grant{{Name: "key", Secret: secret, Host: strings.TrimPrefix(o.url, "https://"), Paths: []string{"/v1/**"}, GuestEnv: "KEY"}},
		Held:   func() bool { return true },
	})
	require.NoError(f, err)
	spec := f.probeSpec()
	spec.Gateway = o.session
	o.testBox = f.create(spec)
	f.Cleanup(o.session.Close)
	return o
}

// step runs a script under the contract, or what narrows it, and returns its output and the gateway's denials.
func (o online) step(script string, network *contract.StepNetwork) (output string, denials []string) {
	var log bytes.Buffer
	require.NoError(o, o.session.Begin(gateway.Step{Name: "step", Try: 1, Network: network}, &log))
	cmd := shell(script)
	cmd.Env = o.session.Env()
	out := o.run(cmd)
	_, err := o.session.End()
	require.NoError(o, err)
	for line := range bytes.Lines(log.Bytes()) {
		var d events.Decision
		require.NoError(o, json.Unmarshal(line, &d))
		if d.Verdict == events.Deny && d.Protocol != "dns" {
			denials = append(denials, strings.TrimSpace(d.Host+" "+d.Method+" "+d.Path))
		}
	}
	return out.stdout + out.stderr, denials
}

var ruleCases = []testCase{
	{"one box", func(f *fixture) {
		o := f.online()
		o.share([]sharedCase{
			{"the gateway's rules hold, and each denial is recorded", o.turn(online.checkRules)},
			{"a credential is added outside the box, and never comes in", o.turn(online.checkCredential)},
		})
	}},
}

func (o online) turn(check func(online)) func(testBox) {
	return func(b testBox) {
		o.testBox = b
		check(o)
	}
}

func (o online) checkRules() {
	o.uses(events.FeatureDenialReports)
	output, denials := o.step(fmt.Sprintf(`%s request POST %[2]s/open GET %[2]s/open POST %[2]s/shut POST https://%s/open POST http://other.test/ POST http://192.0.2.1/ </dev/null`,
		probePath, o.url, apiHost), nil)
	assert.Equal(o, "200 403 403 403 403 403 ", statuses(output))
	assert.Equal(o, []string{"api.test GET /open", "api.test POST /shut", "api.test POST /open", "other.test POST /", "192.0.2.1 POST /"}, denials)

	output, denials = o.step(probePath+" request POST "+o.url+"/open </dev/null", &contract.StepNetwork{})
	assert.Equal(o, "403 ", statuses(output))
	assert.Len(o, denials, 1)

	output, _ = o.step("yes | head -c 4M | "+probePath+" request POST "+o.url+"/open | sha256sum", nil)
	assert.Contains(o, output, fmt.Sprintf("%x", sha256.Sum256([]byte("200 "+strings.Repeat("y\n", 2<<20)+"\n"))))
}

func (o online) checkCredential() {
	o.uses(events.FeatureBrokering)
	output, _ := o.step(fmt.Sprintf(`%s request POST %[2]s/v1/chat POST %[2]s/open </dev/null
			env; cat /proc/[0-9]*/environ; grep -r '' /etc/triplane /tmp %s`, probePath, o.url, sandbox.Outbox), nil)
	assert.EqualValues(o, 1, o.authorized.Load(), "only the path that the grant names")
	assert.Contains(o, output, "KEY="+o.session.Env()["KEY"])
	assert.Contains(o, output, "200 Bearer ", "the server sends the header back")
	assert.NotContains(o, output, secret)
}

// statuses keeps the status of each answer that the probe printed.
func statuses(output string) (codes string) {
	for line := range strings.Lines(output) {
		var code int
		if _, err := fmt.Sscan(line, &code); err == nil {
			codes += fmt.Sprint(code, " ")
		}
	}
	return codes
}
