package policy

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
)

func TestAllowAllReachesOnlyThePrivateHostsThatItsCeilingLists(t *testing.T) {
	t.Parallel()
	reached := make(chan string, 16)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { reached <- r.Host }))
	t.Cleanup(server.Close)
	_, port, err := net.SplitHostPort(server.Listener.Addr().String())
	require.NoError(t, err)
	w := harness.New(t)
	w.Configure(fmt.Sprintf(`
gateway: {hosts: {till.test: 127.0.0.1, ledger.test: 127.0.0.1}}
policy: {version: v1, ceilings: {open: {tenants: ["*"], network: {allow_all: true, allow: ["till.test:%s"]}}}}`, port))
	w.Up()

	succeeds(t, w.RunJob(fmt.Sprintf(`
agent_compute_contract: {execution_plane: {network: {initial: allow_all}}}
steps: [{run: 'for host in ledger till; do git ls-remote http://$host.test:%s/ || true; done'}]`, port)))
	require.NotEmpty(t, reached)
	for len(reached) > 0 {
		assert.Equal(t, "till.test:"+port, <-reached)
	}
}
