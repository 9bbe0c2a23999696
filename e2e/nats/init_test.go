package nats

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/porttest"
	"github.com/triplane-run/triplane/pkg/events"
)

func TestUpGivesEachServiceAllThatItNeeds(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	server := s.Up("--metrics-listen", "127.0.0.1:0")
	s.tour()
	requireNoViolation(t, server)
}

func TestJobsFromBeforeInitGoOnAfterIt(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	server := w.Up()
	waiting := w.Submit("steps: [{name: pause, wait_for: go}, {name: after, run: 'true'}]")
	w.Await(waiting, func(status events.Status) bool { return status.State == events.Waiting })
	server.Stop().Exits(0)

	w.Write("site/secrets/evidence/signing.key", w.Read(w.Data+"/keys/signing.key"))
	w.Run("init", "site", "--node", fmt.Sprint("localhost:", porttest.Reserve(t).Port())).OK()
	w.Setenv("TRIPLANE_CONFIG", w.Path("site/triplane.yaml"))
	w.Up()
	w.Run("signal", waiting, "go").OK()
	assert.Equal(t, events.Succeeded, w.Await(waiting, harness.Final).State)
}

func TestAServiceNeedsItsOwnKeyAndTheRightServer(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	s.Serve("nats")
	s.Serve("cleanup")
	s.Run("provision").OK()

	s.Run("init", "other").OK()
	s.Write("secrets/evidence/nats.nk", s.Read("other/secrets/evidence/nats.nk"))
	assert.Contains(t, s.Run("serve", "evidence").Exits(1).Stderr, "does not know the evidence")
	require.NoError(t, os.Remove(s.Path("secrets/evidence/nats.nk")))
	assert.Contains(t, s.Run("serve", "evidence").Exits(1).Stderr, "secrets/evidence/nats.nk")
	s.Write("ca.pem", s.Read("other/ca.pem"))
	assert.Contains(t, s.Run("serve", "scheduler").Exits(1).Stderr, "nats.ca_file")
}

func TestNATSIsNotStartedWhereItWouldDoHarm(t *testing.T) {
	t.Parallel()
	assert.Contains(t, harness.New(t).Run("serve", "nats", "--nats-listen", "0.0.0.0:0").Exits(2).Stderr, "needs TLS")
	assert.Contains(t, newSite(t, 3).Run("up").Exits(2).Stderr, "NATS runs elsewhere")
}

func TestAServerKeepsEarlierReleasesOutOfItsDataDirectory(t *testing.T) {
	t.Parallel()
	w := harness.New(t, harness.Unprivileged)
	format := w.Write(w.Data+"/format", "1\n")
	require.NoError(t, os.Chmod(format, 0o400))
	w.Serve("nats").Stop().Exits(0)
	assert.Equal(t, "2\n", w.Read(format))
	require.NoError(t, os.Remove(format))
	w.Write(format, "3\n")
	assert.Contains(t, w.Run("up").Exits(1).Stderr, "upgrade triplane")
}
