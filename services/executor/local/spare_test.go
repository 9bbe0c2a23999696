//go:build linux && (amd64 || arm64)

package local

import (
	"bytes"
	"context"
	"crypto/rand"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/placement"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/services/executor/gateway/ca"
	"github.com/triplane-run/triplane/services/executor/local/jail"
	"github.com/triplane-run/triplane/services/executor/sandbox"
	"github.com/triplane-run/triplane/services/executor/sandbox/trust"
)

const testAgent = "triplane-test-guest"

func TestMain(m *testing.M) {
	jail.AgentMain(testAgent)
	os.Exit(m.Run())
}

// plainRuntime stands where the native driver does, which imports this package.
type plainRuntime struct{}

func (plainRuntime) Profile(p placement.Profile) placement.Profile { return p }

func (plainRuntime) Launch(spec sandbox.Spec, _ *jail.Config) (Launch, error) {
	return Launch{Name: testAgent, Uniform: true, Limits: spec.Resources}, nil
}

// shutGateway has a CA, and lets nothing through.
type shutGateway struct{ *ca.Authority }

func (g shutGateway) CA() []byte                           { return g.PEM() }
func (shutGateway) ServeTCP(c net.Conn, _ netip.AddrPort)  { c.Close() }
func (shutGateway) ServeDNS([]byte, netip.AddrPort) []byte { return nil }

type spareTest struct {
	*testing.T
	*driver
}

// withSpare returns a driver that has had one box, and so has a spare.
func withSpare(t *testing.T, options Options) (spareTest, *spare) {
	t.Parallel()
	options.Dir = t.TempDir()
	if options.SpareLife == 0 {
		options.SpareLife = time.Hour
	}
	m, err := Open(options)
	require.NoError(t, err)
	s := spareTest{t, m.Driver(plainRuntime{}).(*driver)}
	t.Cleanup(func() {
		m.Close()
		assert.Empty(t, s.listed())
	})
	first := s.create(s.spec())
	s.sh(first, "touch /workspace/first /tmp/first /dev/shm/first")
	require.NoError(t, first.Destroy(t.Context()))
	return s, s.spare()
}

func (s spareTest) spare() *spare {
	s.spares.mu.Lock()
	next := s.spares.next
	s.spares.mu.Unlock()
	if next != nil {
		<-next.raised
		require.NoError(s, next.err)
	}
	return next
}

func (s spareTest) spec() sandbox.Spec {
	authority, err := ca.New()
	require.NoError(s, err)
	spec := sandbox.Spec{
		Name: "test-" + rand.Text()[:8], Gateway: shutGateway{authority}, HeldUntil: func() time.Time { return time.Now().Add(time.Hour) },
		Filesystem: contract.Filesystem{Write: []string{sandbox.Workspace, "/tmp"}},
	}
	spec.Resources, _ = s.profile.Envelope(contract.Resources{})
	return spec
}

func (s spareTest) create(spec sandbox.Spec) *box {
	b, err := s.Create(s.Context(), spec)
	require.NoError(s, err)
	s.Cleanup(func() { require.NoError(s, b.Destroy(context.Background())) })
	return b.(*box)
}

func (s spareTest) run(b *box, script string) (string, sandbox.Result) {
	var output bytes.Buffer
	result, err := b.Run(s.Context(), sandbox.Command{Argv: []string{"sh", "-c", script}, Dir: "/", Stdout: &output, Stderr: &output})
	require.NoError(s, err)
	return output.String(), result
}

func (s spareTest) sh(b *box, script string) string {
	output, result := s.run(b, script)
	require.Zero(s, result.ExitCode, output)
	return output
}

func (s spareTest) listed() (ids []string) {
	entries, err := os.ReadDir(string(s.journal))
	require.NoError(s, err)
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	return ids
}

func (s spareTest) assertGone(c *cell) {
	<-c.dead
	assert.NotContains(s, s.listed(), c.id)
	for _, dir := range c.group.Folders {
		assert.NoDirExists(s, dir)
	}
}

func TestASpareGetsItsOwnJobsTermsAndNoOthers(t *testing.T) {
	s, spare := withSpare(t, Options{})
	spec := s.spec()
	spec.Filesystem, spec.Resources.Disk = contract.Filesystem{Write: []string{"/cache"}}, contract.MiB
	limited := s.profile.Gaps["processes"] == ""
	if limited {
		spec.Resources.Processes = 4
	}
	b := s.create(spec)
	require.Same(t, spare.cell, b.cell)
	assert.ElementsMatch(t, []string{b.id, s.spare().id}, s.listed())
	assert.Contains(t, b.id, spec.Name)

	assert.Equal(t, string(spec.Gateway.CA()), s.sh(b, "cat "+trust.CA))
	assert.Contains(t, s.sh(b, "tail -n 30 "+trust.Bundle), string(spec.Gateway.CA()))
	s.sh(b, "test ! -e /workspace && test ! -e /tmp && test ! -e /dev/shm/first && ! mkdir /new && ! touch "+trust.Bundle)
	_, result := s.run(b, "head -c 2M /dev/zero >/cache/large")
	assert.True(t, result.OutOfDisk)
	_, result = s.run(b, "for i in 1 2 3 4 5 6; do sleep 600 & done")
	assert.Equal(t, limited, result.OutOfProcesses)

	require.NoError(t, b.Destroy(t.Context()))
	s.assertGone(spare.cell)
}

func TestBoxesThatStartTogetherShareNoSpare(t *testing.T) {
	s, _ := withSpare(t, Options{})
	const boxes = 4
	made := make(chan sandbox.Box)
	for range boxes {
		spec := s.spec()
		go func() {
			b, err := s.Create(t.Context(), spec)
			assert.NoError(t, err)
			made <- b
		}()
	}
	for range boxes {
		b := (<-made).(*box)
		defer func() { require.NoError(t, b.Destroy(t.Context())) }()
		s.sh(b, "mkdir /tmp/mine")
	}
	s.spare()
	assert.Len(t, s.listed(), boxes+1)
}

func TestABoxWithoutAGatewayLeavesTheSpare(t *testing.T) {
	s, spare := withSpare(t, Options{})
	spec := s.spec()
	spec.Gateway = nil
	s.sh(s.create(spec), "test ! -e "+trust.Folder)
	assert.Same(t, spare, s.spare())
}

func TestADeadSpareIsPassedOver(t *testing.T) {
	s, spare := withSpare(t, Options{})
	require.NoError(t, spare.agent.Process.Kill())
	<-spare.dead
	s.sh(s.create(s.spec()), "true")
	s.assertGone(spare.cell)
}

func TestASpareShowsTheHostAsItIsWhenTheJobComes(t *testing.T) {
	tools := filepath.Join(t.TempDir(), "tools")
	require.NoError(t, os.Mkdir(tools, 0o755))
	s, spare := withSpare(t, Options{Folders: []string{tools}, Hide: []string{tools + "/key"}})

	require.NoError(t, os.WriteFile(tools+"/key", []byte("secret"), 0o644))
	b := s.create(s.spec())
	require.Same(t, spare.cell, b.cell)
	assert.Empty(t, s.sh(b, "cat "+tools+"/key"))

	spare = s.spare()
	require.NoError(t, os.Rename(tools, tools+"-old"))
	require.NoError(t, os.MkdirAll(tools+"/new", 0o755))
	assert.Equal(t, "new\n", s.sh(s.create(s.spec()), "ls "+tools))
	s.assertGone(spare.cell)
}

func TestASpareThatNobodyTakesExpires(t *testing.T) {
	s, _ := withSpare(t, Options{SpareLife: time.Millisecond})
	s.spares.busy.Wait()
	assert.Empty(t, s.listed())
}

func TestOnlyAnotherExecutorSweepsASpare(t *testing.T) {
	s, spare := withSpare(t, Options{})
	require.NoError(t, s.Sweep(t.Context()))
	assert.Equal(t, []string{spare.id}, s.listed())
	require.NoError(t, Sweep(t.Context(), s.dir))
	s.assertGone(spare.cell)
}

func TestAClosedMachineHasNoSpare(t *testing.T) {
	s, spare := withSpare(t, Options{})
	s.Close()
	s.assertGone(spare.cell)
	s.sh(s.create(s.spec()), "true")
	assert.Nil(t, s.spare())
}

func TestASpareThatWaitsAfterALullIsRaisedForTheNextBox(t *testing.T) {
	s, _ := withSpare(t, Options{})
	s.spares.headStart, s.spares.lastBox = time.Hour, time.Now().Add(-longLull)
	s.sh(s.create(s.spec()), "true")
	waiting := s.spares.next
	select {
	case <-waiting.raised:
		require.Fail(t, "the job had no head start")
	default:
	}
	next := s.create(s.spec())
	assert.Same(t, waiting.cell, next.cell)
	s.sh(next, "true")
}
