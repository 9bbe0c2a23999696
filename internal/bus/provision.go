package bus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/pkg/events"
)

// layout counts up whenever services come to need more of provisioning, or to store what an earlier release would
// misread. The last thing that provisioning does is to note it on Leases. No release starts on a later one.
const (
	layout    = 1
	layoutKey = "triplane.layout"
)

// Plan is what the streams depend on.
type Plan struct {
	Tenants []string
	// Replicas is how many nodes keep each stream. At zero a new stream has one, and others stay as they are.
	Replicas int
	// Accounts says that tenants may have accounts of their own.
	Accounts bool
}

// Provision makes the streams that are missing and brings the others up to date. It waits for a cluster that is
// not ready, and any number of processes may run it at once.
func (b *Bus) Provision(ctx context.Context, plan Plan) error {
	err := b.insist(ctx, "NATS", func(ctx context.Context) error {
		_, err := b.provisioned(ctx)
		return err
	})
	if err != nil {
		return err
	}
	var configs []jetstream.StreamConfig
	for name, config := range streamConfigs {
		if config.Name = string(name); name != Leases {
			configs = append(configs, config)
		}
	}
	if !plan.Accounts {
		for _, tenant := range plan.Tenants {
			configs = append(configs, submissionsConfig(tenant), repliesConfig(tenant))
		}
	}
	if plan.Replicas > 1 && !b.clustered {
		return fmt.Errorf("nats.replicas is %d, but the NATS server is not part of a cluster", plan.Replicas)
	}
	err = inParallel(ctx, configs, func(ctx context.Context, config jetstream.StreamConfig) error {
		return b.insist(ctx, "the stream "+config.Name, func(ctx context.Context) error { return ensure(ctx, b.js, config, plan.Replicas) })
	})
	if err == nil && plan.Accounts {
		err = inParallel(ctx, AudiencesOf(plan.Tenants...), func(ctx context.Context, audience Audience) error {
			return b.insist(ctx, "the streams of "+audience.Account(), func(ctx context.Context) error {
				return b.ensureAudience(ctx, audience, plan.Replicas)
			})
		})
	}
	if err != nil {
		return err
	}
	last := streamConfigs[Leases]
	last.Name, last.Metadata = string(Leases), map[string]string{layoutKey: strconv.Itoa(layout)}
	grown := false
	err = b.insist(ctx, "the stream "+last.Name, func(ctx context.Context) error {
		if b.clustered {
			before, err := b.js.Stream(ctx, last.Name)
			grown = grown || err == nil && before.CachedInfo().Config.Replicas < plan.Replicas
		}
		return ensure(ctx, b.js, last, plan.Replicas)
	})
	if err != nil || !grown {
		return err
	}
	// Until its new replicas have caught up, a stream would not outlast the node that had it.
	return inParallel(ctx, append(configs, last), func(ctx context.Context, config jetstream.StreamConfig) error {
		return b.insist(ctx, "the new replicas of "+config.Name, func(ctx context.Context) error {
			stream, err := b.js.Stream(ctx, config.Name)
			if err != nil {
				return err
			}
			return checkCopies(stream.CachedInfo().Cluster, plan.Replicas)
		})
	})
}

func checkCopies(cluster *jetstream.ClusterInfo, replicas int) error {
	if cluster == nil || cluster.Leader == "" || len(cluster.Replicas)+1 < replicas ||
		slices.ContainsFunc(cluster.Replicas, func(peer *jetstream.PeerInfo) bool { return !peer.Current }) {
		return errors.New("they are still catching up")
	}
	return nil
}

// ensureAudience passes over a tenant that has no accounts: its callers use HTTP.
func (b *Bus) ensureAudience(ctx context.Context, audience Audience, replicas int) error {
	js, err := jetstream.NewWithAPIPrefix(b.Conn, audience.API())
	if err != nil {
		return err
	}
	for _, config := range audience.Mirrors() {
		mirror, err := js.Stream(ctx, config.Name)
		if errors.Is(err, nats.ErrNoResponders) {
			return nil
		}
		if config.Name == string(Replies) {
			// A mirror that is made before its stream waits a while to try again.
			if err := ensure(ctx, b.js, repliesConfig(audience.Tenant), replicas); err != nil {
				return err
			}
		}
		if err == nil {
			var ahead bool
			if ahead, err = b.isAhead(ctx, mirror); ahead {
				err = js.DeleteStream(ctx, config.Name)
			}
		}
		if err == nil || errors.Is(err, jetstream.ErrStreamNotFound) {
			err = ensure(ctx, js, config, replicas)
		}
		if err != nil {
			return err
		}
	}
	if audience.Role != Producer {
		return nil
	}
	return ensure(ctx, b.js, submissionsConfig(audience.Tenant), replicas)
}

// isAhead reports whether a stream ends before what its mirror last took from it, as after a restore. The mirror
// would then miss what comes next.
func (b *Bus) isAhead(ctx context.Context, mirror jetstream.Stream) (bool, error) {
	info := mirror.CachedInfo()
	if len(info.Config.Sources) == 0 {
		return true, nil // nothing will ever come
	}
	end, err := b.End(ctx, Stream(info.Config.Sources[0].Name))
	return err == nil && slices.ContainsFunc(info.Sources, func(source *jetstream.StreamSourceInfo) bool { return source.Seq > end }), err
}

// ensure adds to a stream that exists only what the services cannot do without, so an operator's own settings hold.
func ensure(ctx context.Context, js jetstream.JetStream, want jetstream.StreamConfig, replicas int) error {
	stream, err := js.Stream(ctx, want.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		want.Replicas = replicas
		_, err = js.CreateStream(ctx, want)
		return err
	}
	if err != nil {
		return err
	}
	config := stream.CachedInfo().Config
	outdated := boundDeadLetters(&config, stream.CachedInfo().State)
	for _, subject := range want.Subjects {
		if !slices.Contains(config.Subjects, subject) {
			config.Subjects, outdated = append(config.Subjects, subject), true
		}
	}
	if replicas != 0 && config.Replicas != replicas {
		config.Replicas, outdated = replicas, true
	}
	if layoutOf(config) < layoutOf(want) {
		metadata := map[string]string{}
		maps.Copy(metadata, config.Metadata)
		maps.Copy(metadata, want.Metadata)
		config.Metadata, outdated = metadata, true
	}
	if outdated {
		_, err = js.UpdateStream(ctx, config)
	}
	return err
}

func layoutOf(config jetstream.StreamConfig) int {
	n, _ := strconv.Atoi(config.Metadata[layoutKey]) // a stream without one is at 0
	return n
}

// provisioned reports whether the streams have this release's layout, and fails if they have a later one.
func (b *Bus) provisioned(ctx context.Context) (bool, error) {
	stream, err := b.js.Stream(ctx, string(Leases))
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	found := layoutOf(stream.CachedInfo().Config)
	if found > layout {
		return false, fmt.Errorf("the streams were %w: they have the layout %d, and this release reads %d: upgrade triplane", events.ErrNewer, found, layout)
	}
	return found == layout, nil
}

// AwaitProvision returns once the streams are as this release needs them.
func (b *Bus) AwaitProvision(ctx context.Context) error {
	return b.insist(ctx, "`triplane provision`", func(ctx context.Context) error {
		done, err := b.provisioned(ctx)
		if err == nil && !done {
			return errors.New("this release has not provisioned the streams yet")
		}
		return err
	})
}

// insist tries until it succeeds, the server refuses, or ctx ends.
func (b *Bus) insist(ctx context.Context, what string, try func(context.Context) error) error {
	warn := time.Now().Add(2 * time.Second)
	for {
		// A cluster answers the making of a stream only when that has a leader.
		once, cancel := context.WithTimeout(ctx, 2*callTimeout)
		err := try(once)
		cancel()
		if err == nil {
			return nil
		}
		if !awaited(err) || !Pause(ctx, 200*time.Millisecond) {
			return fmt.Errorf("%s: %w", what, err)
		}
		if time.Now().After(warn) {
			warn = time.Now().Add(10 * time.Second)
			b.Log.Warn().Err(err).Msg("waiting for " + what)
		}
	}
}

// awaited is narrower than passing, since a stream that does not fit on the disk is a server's error too.
func awaited(err error) bool {
	if _, refused := errors.AsType[*jetstream.APIError](err); refused {
		return hasCode(err, codeNoLeader, codeNoPeers, codeOffline, jetstream.JSErrCodeStreamNameInUse)
	}
	return passing(err) && !errors.Is(err, events.ErrNewer)
}

func inParallel[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, item := range items {
		group.Go(func() error { return do(ctx, item) })
	}
	return group.Wait()
}
