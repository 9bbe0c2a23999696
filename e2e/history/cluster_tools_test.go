//go:build tools

package history

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/porttest"
	"github.com/triplane-run/triplane/pkg/events"
)

// team is what `triplane init` writes for three nodes: TLS, accounts, and a user for each service.
type team struct {
	*harness.World
	t       *testing.T
	url     string
	running []*harness.Process
}

func newTeam(t *testing.T) *team {
	m := &team{World: harness.New(t), t: t}
	var ports []uint16
	for range 6 {
		ports = append(ports, porttest.Reserve(t).Port())
	}
	args := []string{"init", "team", "--tenant", events.DefaultTenant}
	for n := range 3 {
		args = append(args, "--node", fmt.Sprintf("127.0.0.1:%d:%d", ports[n], ports[n+3]))
	}
	m.Run(args...).OK()
	m.url = fmt.Sprint("tls://127.0.0.1:", ports[0])
	m.Setenv("TRIPLANE_CONFIG", m.Write("team/triplane.yaml", m.Read("team/triplane.yaml")+archiveAtOnce))
	return m
}

func (m *team) startNATS() {
	for _, node := range []string{"n1", "n2", "n3"} {
		m.running = append(m.running, m.Serve("nats", "--nats-config", "team/nats/"+node+"/server.conf", "--data-dir", "nodes/"+node))
	}
	m.Run("provision").OK()
}

func (m *team) startServices() {
	for _, service := range harness.Services[1:] {
		m.running = append(m.running, m.Serve(service))
	}
}

func (m *team) destroy() {
	for _, process := range m.running {
		process.Kill()
	}
	m.running = nil
	m.Sh(".", "rm -rf nodes team/nats/*/data")
	m.LoseData()
}

// statuses opens that stream as the user whose key lies in a folder.
func (m *team) statuses(folder string) jetstream.Stream {
	key, err := nats.NkeyOptionFromSeed(m.Path("team/" + folder + "/nats.nk"))
	require.NoError(m.t, err)
	conn, err := nats.Connect(m.url, key, nats.RootCAs(m.Path("team/ca.pem")), nats.Timeout(m.Patience))
	require.NoError(m.t, err)
	m.t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(m.t, err)
	var stream jetstream.Stream
	m.Eventually("the stream has a leader that answers", func() bool {
		stream, err = js.Stream(m.t.Context(), string(bus.Statuses))
		return err == nil
	})
	return stream
}

// awaitDashboard waits until a late subscriber would get the statuses of these jobs, and of no other.
func (m *team) awaitDashboard(ids ...string) {
	mirror := m.statuses("tenants/default/dashboard")
	m.Eventually("the dashboard has "+strings.Join(ids, " and "), func() bool {
		info, err := mirror.Info(m.t.Context(), jetstream.WithSubjectFilter(">"))
		return err == nil && len(info.State.Subjects) == len(ids) &&
			!slices.ContainsFunc(ids, func(id string) bool { return info.State.Subjects[refOf(id).StatusSubject()] == 0 })
	})
}

func TestToolAClusterIsArchivedBackedUpAndRestored(t *testing.T) {
	m := newTeam(t)
	m.startNATS()
	m.startServices()
	archived := m.RunJob(keyed("archived")).ID
	output := m.Evidence(archived).File("logs/greet.stdout")
	waiting := m.Submit("steps: [{name: before, run: echo kept >file}, {name: pause, wait_for: go}, {name: after, run: cat file}]")
	m.Await(waiting, isWaiting)
	m.awaitDashboard(waiting)

	assert.Contains(t, m.Run("backup", "saved").Exits(0).Stderr, "stores.signing_key")
	assert.Contains(t, m.Run("--data-dir", "new", "restore", "saved").Exits(2).Stderr, "is running")
	m.destroy()
	m.startNATS()
	m.Run("restore", "saved").OK()
	assert.Contains(t, m.Run("--data-dir", "new", "restore", "saved").Exits(2).Stderr, "has messages")
	assert.Equal(t, 3, m.statuses("secrets/provision").CachedInfo().Config.Replicas)
	m.awaitDashboard(waiting)

	m.startServices()
	assert.Equal(t, archived, m.Submit(keyed("archived")))
	assert.Equal(t, output, m.Evidence(archived).File("logs/greet.stdout"))
	m.Run("signal", waiting, "go").OK()
	succeeds(t, m.World, waiting)
	assert.Equal(t, "kept\n", m.Evidence(waiting).File("logs/after.stdout"))
}
