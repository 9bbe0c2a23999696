//go:build linux

package network

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/e2e/network/upstream"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/pkg/receipt"
)

func command(script string) events.Exec {
	return events.Exec{Run: contract.Command{Shell: "PATH=$TRIPLANE_FILES:$PATH; " + script}}
}

// exec returns what a command of an open job printed.
func (s site) exec(id string, e events.Exec) string {
	s.t.Helper()
	var out strings.Builder
	_, err := s.Client().Exec(s.t.Context(), id, "", e, client.Streams{Stdout: &out, Stderr: &out})
	require.NoError(s.t, err)
	return out.String()
}

func (s site) close(id string) outcome {
	s.t.Helper()
	_, err := s.Client().Close(s.t.Context(), id)
	require.NoError(s.t, err)
	status := s.Await(id, harness.Final)
	require.Equal(s.t, events.Succeeded, status.State, status.Message)
	return outcome{Evidence: s.Evidence(id), status: status, t: s.t}
}

func TestAnOpenJobsNetworkIsNarrowedLiveAndWidenedByApproval(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	streamEnded, idleHeard := make(chan struct{}), make(chan string, 2)
	stream := s.servers.HTTPS("stream.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fmt.Fprint(w, "stream"); r.URL.Path == "/endless" {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
			close(streamEnded)
		}
	}))
	idle := s.servers.TCP("idle.test", func(conn net.Conn) {
		fmt.Fprintln(conn, "hello")
		heard, _ := bufio.NewReader(conn).ReadString('\n')
		idleHeard <- heard
	})
	kept, extra := s.servers.HTTPS("kept.test", upstream.Text("kept")), s.servers.HTTPS("extra.test", upstream.Text("extra"))
	s.configure("")
	s.Up()
	api, ctx := s.Client(), t.Context()
	id := s.Submit(s.job(allow(stream.Host, idle, kept.Host), "  control_plane: {pause_before: [scope_expansion]}\nsteps: [{open: true}]"))
	all := command("client get " + kept.URL + " " + stream.URL + " " + extra.URL)
	assert.Equal(t, "200 kept\n200 stream\n403 not_allowed\n", s.exec(id, all))

	holder, err := api.Start(ctx, id, "", command("exec client hold "+stream.URL+"/endless "+idle))
	require.NoError(t, err)
	s.Eventually("both connections are open", func() bool {
		var out strings.Builder
		_, err := api.Poll(ctx, id, holder.Number, client.Streams{Stdout: &out})
		return err == nil && out.String() == "holding 200\n"
	})
	_, err = api.ChangeNetwork(ctx, id, events.NetworkChange{Narrow: &contract.StepNetwork{Allow: []contract.NetworkRule{{Host: kept.Host}}}})
	require.NoError(t, err)
	s.signalGuest("client", syscall.SIGUSR1)
	_, err = api.Attach(ctx, id, holder.Number, client.Streams{})
	require.NoError(t, err)
	<-streamEnded
	assert.Empty(t, <-idleHeard)
	const narrowed = "200 kept\n403 not_in_step\n403 not_allowed\n"
	assert.Equal(t, narrowed, s.exec(id, all))
	_, err = api.Stop(ctx, id)
	require.NoError(t, err)
	assert.Equal(t, narrowed, s.exec(id, all), "the next sandbox is no wider")

	_, err = api.ChangeNetwork(ctx, id, events.NetworkChange{Widen: []string{extra.Host}})
	require.NoError(t, err)
	assert.Equal(t, []string{extra.Host}, s.Await(id, events.Status.Settled).Wait.Hosts)
	assert.Equal(t, 4, s.UnfinishedEvidence(id).Run.Open.Commands, "the reviewer sees all that ran")
	_, err = api.Start(ctx, id, "", all)
	require.ErrorContains(t, err, "until a reviewer has answered")
	assert.Empty(t, extra.Requests())
	_, err = api.Approve(ctx, id, events.Review{Digest: s.Await(id, events.Status.Settled).EvidenceDigest})
	require.NoError(t, err)
	assert.Equal(t, "200 kept\n403 not_in_step\n200 extra\n", s.exec(id, all))

	o := s.close(id)
	assert.Len(t, o.Run.Open.Network, 2)
	assert.Subset(t, o.verdicts(), []string{"deny tcp idle.test tightened", "deny tcp stream.test tightened", "allow https extra.test granted"})
	assert.Empty(t, idleHeard, "a later connection got through")
}

func TestAnOpenJobShowsNoSecret(t *testing.T) {
	t.Parallel()
	s := leaky(t, "")
	s.Up()
	id := s.Submit(s.job(granted, "steps: [{open: true}]"))
	assert.Equal(t, "[redacted:key]", s.exec(id, command("cat $TRIPLANE_FILES/leak")))
	assert.Equal(t, "[redacted:key] [redacted:github-token]\n", s.exec(id, command("echo "+secret+" "+lookalikeHead+lookalikeTail)))
	onTerminal := command("cat $TRIPLANE_FILES/leak")
	onTerminal.Terminal = &events.Window{Rows: 24, Columns: 80}
	assert.Equal(t, strings.Repeat("*", len(secret)), s.exec(id, onTerminal))
	require.ErrorContains(t, s.Client().ReadFile(t.Context(), id, "/triplane/in/files/leak", io.Discard), "withheld")

	o := s.close(id)
	assert.Contains(t, o.File(receipt.TraceFile), "echo [redacted:key] [redacted:github-token]")
	lacks(t, "the evidence", o.text("."), secret, lookalikeTail)

	// No executor sees a command that is skipped, so none can search it.
	id = s.Submit(s.job(granted, "steps: [{wait_for: never}, {open: true}]"))
	_, err := s.Client().Start(t.Context(), id, "", command("echo "+secret))
	require.NoError(t, err)
	s.Run("cancel", id).OK()
	o = outcome{status: s.Await(id, harness.Final), Evidence: s.Evidence(id), t: t}
	assert.Contains(t, o.File(receipt.TraceFile), `"run":"[withheld: not searched for secrets]"`)
	lacks(t, "the evidence", o.text("."), secret)
}
