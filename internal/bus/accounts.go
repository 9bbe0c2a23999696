package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/pkg/events"
)

// What follows is shared with the server's config, where a deployment has accounts.
const (
	// ImportedAPI stands, in another account, for the JetStream API of the services' account.
	ImportedAPI = "triplane.js"
	// ImportedReplies begins the subject on which the server takes the answer to another account's request.
	ImportedReplies = "_R_"
)

// InboxOf begins the subjects on which a user gets its answers, and no other user may listen.
func InboxOf(user string) string { return "_INBOX." + user }

// As makes a connection that of one of the services' users.
func As(user string) nats.Option { return nats.CustomInboxPrefix(InboxOf(user)) }

// Audience is one of a tenant's two accounts.
type Audience struct {
	Tenant string
	// Role is Producer or Dashboard.
	Role string
}

// The roles of an Audience.
const (
	Producer  = "producer"
	Dashboard = "dashboard"
)

// AudiencesOf lists the accounts of some tenants.
func AudiencesOf(tenants ...string) []Audience {
	var audiences []Audience
	for _, tenant := range tenants {
		audiences = append(audiences, Audience{tenant, Producer}, Audience{tenant, Dashboard})
	}
	return audiences
}

// Account is the name in the server's config.
func (a Audience) Account() string { return a.Role + "_" + a.Tenant }

// API stands, in the services' account, for this account's JetStream API.
func (a Audience) API() string { return "triplane.account." + a.Account() }

// Feed begins the subjects on which the server fills this account's mirrors.
func (a Audience) Feed() string { return "triplane.feed." + a.Account() }

// Mirrors describes the account's streams. Each has the same name in every account, and the tenant's part of a
// stream of the services. A right to the stream itself would not do: consumers and single reads cannot be confined
// to a subject. What leaves a stream stays in its mirror, so each has bounds of its own.
//
// To the server each is a stream with a source, not a mirror. That would keep the gaps between sequences, which
// tell of other tenants, and on which an empty one's replicas part ways after an election.
func (a Audience) Mirrors() []jetstream.StreamConfig {
	mirror := func(name, of Stream, subject string, age time.Duration) jetstream.StreamConfig {
		return jetstream.StreamConfig{
			Name: string(name), MaxMsgsPerSubject: 1, MaxAge: age, MaxBytes: MirrorBytes,
			Sources: []*jetstream.StreamSource{{
				Name: string(of), FilterSubject: subject, External: &jetstream.ExternalStream{APIPrefix: ImportedAPI, DeliverPrefix: a.Feed()},
			}},
		}
	}
	subject := "triplane.status." + a.Tenant + ".>"
	statuses := mirror(Statuses, Statuses, subject, 0)
	// A plain subscriber hears a status once it is stored, and so never one that lost a race to a newer.
	statuses.RePublish = &jetstream.RePublish{Source: subject, Destination: subject}
	if a.Role == Dashboard {
		return []jetstream.StreamConfig{statuses}
	}
	return []jetstream.StreamConfig{statuses, mirror(Replies, RepliesOf(a.Tenant), "triplane.reply."+a.Tenant+".>", replyAge)}
}

// MirrorBytes bounds a mirror. Past it, what changed longest ago goes first.
const MirrorBytes = 256 << 20

// PurgeMirrored removes a job's status from its tenant's accounts, if that has any.
func (b *Bus) PurgeMirrored(ctx context.Context, job events.Ref) error {
	if b.Conn.Opts.InboxPrefix == "" {
		return nil
	}
	for _, audience := range AudiencesOf(job.Tenant) {
		js, err := jetstream.NewWithAPIPrefix(b.Conn, audience.API())
		if err != nil {
			return err
		}
		call, cancel := b.Within(ctx, callTimeout)
		mirror, err := js.Stream(call, string(Statuses))
		if err == nil {
			err = mirror.Purge(call, jetstream.WithPurgeSubject(job.StatusSubject()))
		}
		cancel()
		if err != nil && !errors.Is(err, nats.ErrNoResponders) && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
	}
	return nil
}
