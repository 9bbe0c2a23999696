// Package accounts says who may do what on NATS, and writes that as a server's config.
package accounts

import (
	"slices"

	"github.com/triplane-run/triplane/internal/bus"
)

// needs is all that a service does on NATS. Besides, each may ask for the state of bus.Leases, to learn that
// provisioning is done and that its node has a leader.
type needs struct {
	// sends are the subjects that it stores messages on, notifies or calls.
	sends []string
	// hears are those that it subscribes to, and answers are the services whose calls it answers.
	hears, answers []string
	// reads are the streams of which it can read any message, erases those from which it can remove one,
	// and purges those from which it can remove a subject.
	reads, erases, purges []bus.Stream
	// counts are the streams of which it sees only the size.
	counts []bus.Stream
	// consumes are its queues, and watches those of which it sees only the progress.
	consumes, watches []queue
}

// queue names a consumer. Its name may be *.
type queue struct {
	stream bus.Stream
	name   string
}

// everyStream stands for all of them.
const everyStream bus.Stream = "*"

// namesOf lets bus.Submissions and bus.Replies stand, in the table, for the stream of each tenant.
func namesOf(tenants []string, streams ...bus.Stream) (names []string) {
	each := map[bus.Stream]func(string) bus.Stream{bus.Submissions: bus.SubmissionsOf, bus.Replies: bus.RepliesOf}
	for _, stream := range streams {
		if each[stream] == nil {
			names = append(names, string(stream))
			continue
		}
		for _, tenant := range tenants {
			names = append(names, string(each[stream](tenant)))
		}
	}
	return names
}

var services = map[string]needs{
	"intake": {
		sends: []string{
			"triplane.inbox.>", "triplane.direct.inbox.>", "triplane.reply.>", "triplane.claim.>", "triplane.hook.>", "triplane.dead.letter",
			"triplane.setting.token.>", "triplane.setting.drain.*", "triplane.setting.image.>", "triplane.setting.kept.>", "triplane.spent.>",
			"triplane.alive.*", "triplane.tail.*", "triplane.handback.*", "triplane.images.*", "triplane.fleet.news",
			"triplane.evidence.hold", "triplane.evidence.key", "triplane.command", "triplane.open.*.*",
			// A dead letter is replayed on the subject that it came from.
			"triplane.report.>", "triplane.work.>", "triplane.timer.due.>", "triplane.submit.*",
		},
		hears:    []string{"triplane.alive.intake", "triplane.status.>", "triplane.setting.token.>", "triplane.spent.>"},
		answers:  []string{"intake"},
		reads:    []bus.Stream{bus.JobLog, bus.Archive, bus.Statuses, bus.Leases, bus.Settings, bus.Replies, bus.DeadLetters},
		erases:   []bus.Stream{bus.Settings, bus.DeadLetters},
		counts:   []bus.Stream{everyStream},
		consumes: []queue{{bus.Submissions, "intake"}, {bus.Statuses, "*"}, {bus.Hooks, "*"}},
	},
	"scheduler": {
		sends: []string{
			"triplane.log.>", "triplane.status.>", "triplane.work.>", "triplane.timer.>", "triplane.report.*.*", "triplane.dead.letter",
			"triplane.setting.seats.*", "triplane.setting.kept.>", "triplane.offer.*", "triplane.stop.*", "triplane.brief.*",
			"triplane.direct.work.>", "triplane.direct.report.*.*",
		},
		hears: []string{
			"triplane.alive.scheduler", "triplane.fleet.news", "triplane.lend", "triplane.command", "triplane.setup",
			"triplane.direct.inbox.>", "triplane.direct.report.>", "triplane.direct.work.execute.>",
		},
		answers:  []string{"intake", "scheduler", "executor"},
		reads:    []bus.Stream{bus.JobLog, bus.Archive, bus.Statuses, bus.Leases, bus.Settings, bus.Work},
		erases:   []bus.Stream{bus.Work},
		counts:   []bus.Stream{everyStream},
		consumes: []queue{{bus.Inbox, "scheduler"}, {bus.Reports, "scheduler"}, {bus.Timers, "scheduler"}, {bus.Work, "execute"}, {bus.Work, "act"}, {bus.Work, "acquire"}, {bus.Work, "save"}},
	},
	"executor": {
		sends: []string{"triplane.report.executor.*.*", "triplane.direct.report.executor.*.*", "triplane.lease.*", "triplane.fleet.news", "triplane.lend", "triplane.setup"},
		hears: []string{
			"triplane.alive.executor", "triplane.offer.*", "triplane.stop.*", "triplane.handback.*", "triplane.tail.*", "triplane.sweep.*", "triplane.images.*",
			"triplane.brief.*", "triplane.open.*.*",
		},
	},
	"evidence": {
		sends:    []string{"triplane.report.*.*", "triplane.dead.letter"},
		hears:    []string{"triplane.alive.evidence", "triplane.evidence.*", "triplane.direct.work.seal.>", "triplane.direct.work.receipt.>"},
		answers:  []string{"intake", "scheduler", "cleanup"},
		reads:    []bus.Stream{bus.JobLog, bus.Archive},
		consumes: []queue{{bus.Work, "seal"}, {bus.Work, "receipt"}},
	},
	"cleanup": {
		sends:    []string{"triplane.report.*.*", "triplane.archive.>", "triplane.setting.kept.>", "triplane.dead.letter", "triplane.sweep.*", "triplane.evidence.held", mirroredStatuses("INFO"), mirroredStatuses("PURGE")},
		hears:    []string{"triplane.alive.cleanup", "triplane.direct.work.clean.>"},
		answers:  []string{"intake", "scheduler"},
		reads:    []bus.Stream{bus.JobLog, bus.Archive, bus.Statuses, bus.Inbox, bus.Settings},
		erases:   []bus.Stream{bus.Settings},
		purges:   []bus.Stream{bus.JobLog, bus.Statuses},
		consumes: []queue{{bus.Work, "clean"}},
		watches:  []queue{{bus.Statuses, "*"}},
	},
}

func mirroredStatuses(verb string) string {
	return "triplane.account.*.STREAM." + verb + "." + string(bus.Statuses)
}

// Rights are the subjects that the server lets a user publish and subscribe to.
type Rights struct {
	Publish, Subscribe []string
}

const api = "$JS.API."

// RightsOf spells out a service's needs, where these tenants have accounts.
func RightsOf(service string, tenants []string) Rights {
	n := services[service]
	r := Rights{Publish: slices.Clone(n.sends), Subscribe: append(slices.Clone(n.hears), bus.InboxOf(service)+".>")}
	for _, caller := range n.answers {
		r.allow(bus.InboxOf(caller) + ".>")
	}
	if service == executor || slices.Contains(n.answers, executor) {
		r.allow(bus.ImportedReplies + ".>")
	}
	if service == executor {
		r.allow(bus.ImportedAPI + "." + leasesInfo)
		return r
	}

	for verb, streams := range map[string][]bus.Stream{
		"INFO": slices.Concat([]bus.Stream{bus.Leases}, n.reads, n.counts), "MSG.GET": n.reads, "MSG.DELETE": n.erases, "PURGE": n.purges,
	} {
		for _, stream := range namesOf(tenants, streams...) {
			r.allow(api + "STREAM." + verb + "." + stream)
		}
	}
	for _, q := range n.watches {
		r.allow(api + "CONSUMER.INFO." + string(q.stream) + "." + q.name)
	}
	for _, q := range n.consumes {
		for _, stream := range namesOf(tenants, q.stream) {
			r.consume(stream + "." + q.name)
		}
	}
	slices.Sort(r.Publish)
	r.Publish = slices.Compact(r.Publish)
	return r
}

const (
	executor   = "executor"
	leasesInfo = "STREAM.INFO." + string(bus.Leases)
)

// rightsOf lets a tenant's user read its own mirrors in any way, and change nothing but its own consumers.
func rightsOf(a bus.Audience) Rights {
	r := Rights{
		Publish:   []string{api + "INFO", api + "STREAM.NAMES", api + "STREAM.LIST", "$JS.FC.>"},
		Subscribe: []string{"_INBOX.>"},
	}
	if a.Role == bus.Producer {
		r.allow("triplane.submit." + a.Tenant)
	}
	for _, mirror := range a.Mirrors() {
		r.Subscribe = append(r.Subscribe, mirror.Sources[0].FilterSubject)
		for _, call := range []string{"STREAM.INFO.", "STREAM.MSG.GET.", "CONSUMER.NAMES.", "CONSUMER.LIST.", "CONSUMER.CREATE."} {
			r.allow(api + call + mirror.Name)
		}
		r.allow(api+"CONSUMER.DELETE."+mirror.Name+".*", api+"CONSUMER.DURABLE.CREATE."+mirror.Name+".*")
		r.consume(mirror.Name + ".*")
	}
	return r
}

func (r *Rights) allow(subjects ...string) { r.Publish = append(r.Publish, subjects...) }

// consume takes STREAM.CONSUMER.
func (r *Rights) consume(consumer string) {
	r.allow(
		api+"CONSUMER.CREATE."+consumer, api+"CONSUMER.CREATE."+consumer+".>", api+"CONSUMER.INFO."+consumer, api+"CONSUMER.MSG.NEXT."+consumer,
		// A server may put its domain and the account before the stream.
		"$JS.ACK."+consumer+".>", "$JS.ACK.*.*."+consumer+".>")
}
