//go:build tools

package nats

import (
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/pkg/events"
)

// Two nodes are a stock nats-server, and one is triplane.
func TestToolAClusterServesProducersThroughTheLossOfANode(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3)
	nodes := map[string]*harness.Process{"n3": s.Serve("nats", "--nats-config", "nats/n3/server.conf")}
	var services []*harness.Process
	for _, name := range harness.Services[1:] {
		services = append(services, s.Start("serve", name, "--drain=200ms"))
	}
	provision := s.Start("provision")
	services[0].Await("waiting for `triplane provision`")
	for _, name := range []string{"n1", "n2"} {
		nodes[name] = s.Launch(s.Program("nats-server", "-c", "nats/"+name+"/server.conf"))
		t.Cleanup(nodes[name].Kill)
	}
	provision.Wait().OK()
	t.Cleanup(func() {
		for _, service := range append(services, nodes["n1"], nodes["n2"]) {
			if t.Failed() {
				t.Logf("%s:\n%s", service, service.Stderr())
			}
		}
	})
	for _, service := range services {
		service.Await(`"message":"ready"`)
	}
	s.tour()

	running := s.Submit("steps: [{name: held, run: " + harness.Hold + "}]")
	s.AwaitHold(1)
	dashboard := s.login("globex", "dashboard")
	var mirror *jetstream.StreamInfo
	s.Eventually("the dashboard's stream has a leader", func() bool {
		stream, err := dashboard.Stream(t.Context(), "TRIPLANE_STATUS")
		if err != nil {
			return false
		}
		mirror = stream.CachedInfo()
		return mirror.Cluster.Leader != ""
	})
	require.Equal(t, 3, mirror.Config.Replicas)
	nodes[mirror.Cluster.Leader].Kill()

	waiting := s.produce("globex", "second", `{"approval": "after the loss"}`)
	stored(s, dashboard, "TRIPLANE_STATUS", "triplane.status.globex."+waiting, events.Status.Settled)
	s.Release()
	ended := s.Await(running, harness.Final)
	assert.Equal(t, events.Succeeded, ended.State)
	assert.Equal(t, 1, ended.Attempt, "the executor's lease outlasts an election")
	requireNoViolation(t, append(services, nodes["n1"], nodes["n2"], nodes["n3"])...)
}

func TestToolTwoReloadsConnectANewTenant(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	server := s.Launch(s.Program("nats-server", "-c", "nats/n1/server.conf"))
	t.Cleanup(server.Kill)
	s.Run("provision").OK()

	added := s.Run("init", ".", "--tenant", "initech").Exits(0)
	assert.Contains(t, added.Stdout, "two reloads")
	assert.Contains(t, added.Stderr, "add to its tenants: initech")
	s.Configure(strings.Replace(s.Read("triplane.yaml"), "\ntenants:\n", "\ntenants:\n  initech: {}\n", 1))
	for reloads := 1; reloads <= 2; reloads++ {
		server.Signal(syscall.SIGHUP)
		s.Eventually("the server has reloaded", func() bool { return strings.Count(server.Stderr(), "Reloaded server configuration") == reloads })
	}
	s.Run("provision").OK()
	s.Serve("intake")
	s.Serve("scheduler")
	s.Serve("executor")
	s.produce("initech", "first", `{"sleep": "1h"}`)
}
