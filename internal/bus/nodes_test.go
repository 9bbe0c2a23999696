package bus_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/bus/bustest"
	"github.com/triplane-run/triplane/internal/natsd"
	"github.com/triplane-run/triplane/internal/porttest"
)

// cluster is three embedded servers, whose routes go through relays.
type cluster struct {
	t     *testing.T
	nodes map[string]*node
	// late is a subject. The relays hold back the news that somebody listens on it, as a busy route would.
	late atomic.Pointer[string]
}

type node struct {
	*natsd.Server
	routes string
	// cut makes the relays drop all that the node sends to the others or they to it, and close nothing.
	cut atomic.Bool
}

const clusterToken = "token"

func startCluster(t *testing.T) *cluster {
	t.Helper()
	c := &cluster{t: t, nodes: map[string]*node{}}
	names := []string{"n3", "n2", "n1"}
	for _, name := range names {
		c.nodes[name] = &node{routes: porttest.Reserve(t).String()}
	}
	for _, name := range names {
		c.start(name)
	}
	return c
}

func (c *cluster) start(name string) {
	n := c.nodes[name]
	var routes []string
	for _, peer := range c.nodes {
		if peer != n {
			routes = append(routes, fmt.Sprintf(`"nats-route://route:secret@%s"`, c.relay(peer.routes, func() bool { return n.cut.Load() || peer.cut.Load() })))
		}
	}
	// A node dials what another advertises too, which must not be a way round the relays.
	file := filepath.Join(c.t.TempDir(), "server.conf")
	require.NoError(c.t, os.WriteFile(file, fmt.Appendf(nil, `
		server_name: %s
		authorization {token: %s, timeout: 60}
		cluster {
			name: test, listen: %q, advertise: %q, no_advertise: true, ping_interval: "2s", ping_max: 4
			authorization {user: route, password: secret}
			routes: [%s]
		}`, name, clusterToken, n.routes, c.listen().Addr(), strings.Join(routes, ", ")), 0o600))
	var err error
	n.Server, err = natsd.Start(natsd.Options{Dir: c.t.TempDir(), Config: file, Listen: "127.0.0.1:0", SyncInterval: time.Minute, Log: zerolog.Nop()})
	require.NoError(c.t, err)
	c.t.Cleanup(n.Stop)
}

func (c *cluster) listen() net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(c.t, err)
	c.t.Cleanup(func() { listener.Close() })
	return listener
}

func (c *cluster) relay(to string, cut func() bool) string {
	listener := c.listen()
	pass := func(from, to net.Conn) {
		defer to.Close()
		lost := false // after which the bytes would make no sense
		for buffer := make([]byte, 32<<10); ; {
			n, err := from.Read(buffer)
			if err != nil || lost && !cut() {
				return
			}
			if late := c.late.Load(); late != nil && bytes.Contains(buffer[:n], []byte("RS+ $G "+*late)) {
				time.Sleep(200 * time.Millisecond)
			}
			if lost = lost || cut(); !lost {
				_, _ = to.Write(buffer[:n]) // the other direction sees the failure too
			}
		}
	}
	go func() {
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			if out, err := net.Dial("tcp", to); err != nil {
				in.Close()
			} else {
				go pass(in, out)
				go pass(out, in)
			}
		}
	}()
	return listener.Addr().String()
}

// dial connects to one node, and knows of the others.
func (c *cluster) dial(first string) *bus.Bus {
	urls := []string{c.nodes[first].URL()}
	for name, n := range c.nodes {
		if name != first {
			urls = append(urls, n.URL())
		}
	}
	b, err := bus.Dial(zerolog.Nop(), strings.Join(urls, ","), nats.Token(clusterToken), nats.DontRandomize(), nats.Timeout(bustest.Patience))
	require.NoError(c.t, err)
	c.t.Cleanup(b.Close)
	return b
}

// pin connects to one node and stays there. One that dial made may move in any election, even to a node that is cut off.
func (c *cluster) pin(name string) *bus.Bus {
	return bustest.Dial(c.t, c.nodes[name].URL(), nats.Token(clusterToken))
}

func (c *cluster) provision(b *bus.Bus, replicas int) {
	ctx, cancel := context.WithTimeout(c.t.Context(), bustest.Patience)
	defer cancel()
	require.NoError(c.t, b.Provision(ctx, bus.Plan{Replicas: replicas}))
}

// leader waits until a stream has one, and so many other copies that are up to date.
func (c *cluster) leader(b *bus.Bus, name bus.Stream, followers int) (leader string) {
	js, err := jetstream.New(b.Conn)
	require.NoError(c.t, err)
	require.Eventually(c.t, func() bool {
		stream, err := js.Stream(c.t.Context(), string(name))
		if err != nil {
			return false
		}
		current := 0
		for _, replica := range stream.CachedInfo().Cluster.Replicas {
			if replica.Current {
				current++
			}
		}
		leader = stream.CachedInfo().Cluster.Leader
		return leader != "" && current >= followers
	}, bustest.Patience, 50*time.Millisecond, "%s has no leader with %d followers", name, followers)
	return leader
}

// counter adds to a log as schedulers do: it reads the last entry, and stores the next on that condition.
type counter struct {
	subject string
	// acknowledged is the greatest entry that a writer was told is stored.
	acknowledged atomic.Int64
}

// write goes on until the test ends, and counts its own successes.
func (n *counter) write(t *testing.T, b *bus.Bus) (successes *atomic.Int64) {
	successes = new(atomic.Int64)
	bustest.Go(t, func(ctx context.Context) error {
		for bus.Pause(ctx, 20*time.Millisecond) {
			last, err := b.Last(ctx, bus.JobLog, n.subject)
			if err != nil {
				continue
			}
			if last == nil {
				last = &jetstream.RawStreamMsg{}
			}
			next := int64(len(last.Data) + 1)
			if _, err := b.Store(ctx, &nats.Msg{Subject: n.subject, Data: make([]byte, next)}, bus.After(last.Sequence)); err == nil {
				successes.Add(1)
				for known := n.acknowledged.Load(); known < next && !n.acknowledged.CompareAndSwap(known, next); {
					known = n.acknowledged.Load()
				}
			}
		}
		return nil
	})
	return successes
}

func awaitProgress(t *testing.T, writers ...*atomic.Int64) {
	t.Helper()
	for i, successes := range writers {
		before := successes.Load()
		require.Eventually(t, func() bool { return successes.Load() > before+1 }, bustest.Patience, 10*time.Millisecond, "writer %d is stuck", i)
	}
}

// requireWhole finds each entry once, in order, up to the last that was acknowledged.
func (n *counter) requireWhole(t *testing.T, b *bus.Bus) {
	t.Helper()
	acknowledged, found := int(n.acknowledged.Load()), 0
	require.NoError(t, b.Each(t.Context(), bus.JobLog, n.subject, 0, func(msg *jetstream.RawStreamMsg) bool {
		found++
		require.Len(t, msg.Data, found)
		return found < acknowledged
	}))
	require.Equal(t, acknowledged, found)
}
