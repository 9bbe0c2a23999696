package bus

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Election is how long a stream may be without a leader after its node was lost. NATS starts a vote after
// 4 to 9 seconds of silence.
const Election = 12 * time.Second

// Clustered reports whether the server is a node of a cluster.
func (b *Bus) Clustered() bool { return b.clustered }

// The codes of a cluster that the client has no names for.
const (
	codeNoPeers  jetstream.ErrorCode = 10005
	codeNoLeader jetstream.ErrorCode = 10008
	codeOffline  jetstream.ErrorCode = 10118
	// codeReplicating answers a conditional publish while another write to its subject is on its way to the
	// other nodes. That write may yet be lost, so this is no conflict.
	codeReplicating jetstream.ErrorCode = 10164
)

var errLeaderless = errors.New("the stream has no leader")

// passing reports whether the same call may succeed later: whatever is not the server's refusal.
func passing(err error) bool {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.Code >= http.StatusInternalServerError || api.ErrorCode == codeNoPeers
	}
	return !errors.Is(err, nats.ErrConnectionClosed)
}

// notStored reports whether a publish is known to have had no effect. One that timed out is not sent again,
// since it would then conflict with itself.
func notStored(err error) bool {
	return errors.Is(err, jetstream.ErrNoStreamResponse) || hasCode(err, codeReplicating, codeNoLeader)
}

// acrossElection makes a call, and on a cluster makes it again for as long as an election may last.
func acrossElection[T any](ctx context.Context, b *Bus, again func(error) bool, call func(context.Context) (T, error)) (T, error) {
	deadline := time.Now().Add(Election)
	for wait := time.Millisecond; ; wait = min(2*wait, 250*time.Millisecond) {
		once, cancel := b.Within(ctx, callTimeout)
		result, err := call(once)
		cancel()
		if err == nil || !b.clustered || !again(err) || time.Now().After(deadline) || !Pause(ctx, wait) {
			return result, err
		}
	}
}

// followQuorum leaves a node that is frozen, or cut off from the others, until the bus is closed. A connection
// to such a node stays up and looks well, but nothing can be stored through it.
func (b *Bus) followQuorum() {
	const every = time.Second
	for failures := 0; !b.Conn.IsClosed(); time.Sleep(every) {
		if failures++; !b.Conn.IsConnected() || b.reachesLeader() {
			failures = 0
		}
		// In an election every node looks like this. Moving on then costs only the calls that would have failed anyway.
		if failures == 3 {
			failures = 0
			b.Log.Warn().Str("node", b.Conn.ConnectedServerName()).Msg("this NATS node reaches no leader: trying another")
			_ = b.Conn.ForceReconnect() // fails only once the bus is closed
		}
	}
}

// reachesLeader asks about the one stream that every user may ask about.
func (b *Bus) reachesLeader() bool {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout/2)
	defer cancel()
	stream, err := b.js.Stream(ctx, string(Leases))
	if err != nil {
		return !passing(err)
	}
	cluster := stream.CachedInfo().Cluster
	if cluster == nil {
		return true
	}
	// A leader that is cut off goes on answering for up to 20 seconds, but knows when it last heard the others.
	heard := 1
	for _, replica := range cluster.Replicas {
		if !replica.Offline && replica.Active < callTimeout {
			heard++
		}
	}
	return cluster.Leader != "" && 2*heard > 1+len(cluster.Replicas)
}
