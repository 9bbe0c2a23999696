package accounts_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/triplane-run/triplane/internal/accounts"
)

const (
	control  = "intake scheduler evidence cleanup"
	ours     = producer + " " + dashboard
	audience = ours + " " + otherProducer + " " + otherDashboard
	nobody   = ""
)

// A tenant's user that may call the JetStream API reaches only that of its own account.
var subjects = []struct{ subject, publishers, subscribers string }{
	{"triplane.submit.acme", "intake " + producer, nobody},
	{"triplane.submit.globex", "intake " + otherProducer, nobody},
	{"triplane.submit.default", "intake", nobody},
	{"triplane.reply.acme.r", "intake", producer},
	{"triplane.reply.globex.r", "intake", otherProducer},
	{"triplane.claim.acme.r", "intake", nobody},
	{"triplane.status.acme.j", "scheduler", "intake " + ours},
	{"triplane.status.globex.j", "scheduler", "intake " + otherProducer + " " + otherDashboard},

	{"triplane.inbox.acme.j", "intake", nobody},
	{"triplane.log.acme.j", "scheduler", nobody},
	{"triplane.report.acme.j", control, nobody},
	{"triplane.report.executor.acme.j", "intake executor", nobody},
	{"triplane.work.execute.acme.j.1", "intake scheduler", nobody},
	{"triplane.timer.at.1.acme.j", "scheduler", nobody},
	{"triplane.timer.due.acme.j", "intake scheduler", nobody},
	{"triplane.archive.acme.j", "cleanup", nobody},
	{"triplane.hook.acme.h", "intake", nobody},
	{"triplane.dead.letter", control, nobody},
	{"triplane.lease.e", "executor", nobody},
	{"triplane.setting.token.acme.t", "intake", "intake"},
	{"triplane.setting.drain.h", "intake", nobody},
	{"triplane.setting.image.acme.r.t", "intake", nobody},
	{"triplane.setting.seats.acme", "scheduler", nobody},
	{"triplane.setting.kept.acme.sandbox.a.b", "intake scheduler cleanup", nobody},
	{"triplane.spent.acme", "intake", "intake"},

	{"triplane.direct.inbox.acme.j", "intake", "scheduler"},
	{"triplane.direct.report.acme.j", "scheduler", "scheduler"},
	{"triplane.direct.report.executor.acme.j", "executor", "scheduler"},
	{"triplane.direct.work.execute.acme.j.1", "scheduler", "scheduler"},
	{"triplane.direct.work.seal.acme.j.1", "scheduler", "evidence"},
	{"triplane.direct.work.clean.acme.j.1", "scheduler", "cleanup"},
	{"triplane.direct.work.receipt.acme.j.1", "scheduler", "evidence"},
	{"triplane.offer.e", "scheduler", "executor"},
	{"triplane.stop.e", "scheduler", "executor"},
	{"triplane.tail.e", "intake", "executor"},
	{"triplane.command", "intake", "scheduler"},
	{"triplane.brief.e", "scheduler", "executor"},
	{"triplane.open.e.input", "intake", "executor"},
	{"triplane.handback.e", "intake", "executor"},
	{"triplane.images.e", "intake", "executor"},
	{"triplane.sweep.h", "cleanup", "executor"},
	{"triplane.fleet.news", "intake executor", "scheduler"},
	{"triplane.lend", "executor", "scheduler"},
	{"triplane.setup", "executor", "scheduler"},
	{"triplane.evidence.hold", "intake", "evidence"},
	{"triplane.evidence.key", "intake", "evidence"},
	{"triplane.evidence.held", "cleanup", "evidence"},
	{"triplane.alive.scheduler", "intake", "scheduler"},
	{"triplane.alive.executor", "intake", "executor"},
	{"_INBOX.intake.x", control, "intake " + audience},
	{"_INBOX.scheduler.x", "scheduler evidence cleanup", "scheduler " + audience},
	{"_INBOX.executor.x", "scheduler", "executor " + audience},
	{"_INBOX.evidence.x", nobody, "evidence " + audience},
	{"_INBOX.cleanup.x", "evidence", "cleanup " + audience},
	{"_INBOX.provision.x", nobody, audience},

	{"$JS.API.STREAM.CREATE.NEW", nobody, nobody},
	{"$JS.API.STREAM.UPDATE.TRIPLANE_STATUS", nobody, nobody},
	{"$JS.API.STREAM.DELETE.TRIPLANE_STATUS", nobody, nobody},
	{"$JS.API.STREAM.DELETE.TRIPLANE_LOG", nobody, nobody},
	{"$JS.API.STREAM.SNAPSHOT.TRIPLANE_LOG", nobody, nobody},
	{"$JS.API.STREAM.RESTORE.NEW", nobody, nobody},
	{"$JS.API.STREAM.PURGE.TRIPLANE_LOG", "cleanup", nobody},
	{"$JS.API.STREAM.PURGE.TRIPLANE_STATUS", "cleanup", nobody},
	{"$JS.API.STREAM.MSG.DELETE.TRIPLANE_LOG", nobody, nobody},
	{"$JS.API.STREAM.MSG.GET.TRIPLANE_LOG", control, nobody},
	{"$JS.API.STREAM.MSG.GET.TRIPLANE_SETTINGS", "intake scheduler cleanup", nobody},
	{"$JS.API.STREAM.MSG.GET.TRIPLANE_SUBMIT_acme", nobody, nobody},
	{"$JS.API.STREAM.MSG.GET.TRIPLANE_STATUS", "intake scheduler cleanup " + audience, nobody},
	{"$JS.API.STREAM.MSG.GET.TRIPLANE_REPLIES", producer + " " + otherProducer, nobody},
	{"$JS.API.STREAM.MSG.GET.TRIPLANE_REPLIES_acme", "intake", nobody},
	{"$JS.API.DIRECT.GET.TRIPLANE_SETTINGS", nobody, nobody},
	{"$JS.API.CONSUMER.CREATE.TRIPLANE_LOG.spy", nobody, nobody},
	{"$JS.API.CONSUMER.CREATE.TRIPLANE_STATUS.c.triplane.status.globex.j", "intake " + audience, nobody},
	{"$JS.API.CONSUMER.DELETE.TRIPLANE_INBOX.scheduler", nobody, nobody},
	{"$JS.API.CONSUMER.MSG.NEXT.TRIPLANE_INBOX.scheduler", "scheduler", nobody},
	{"$JS.API.CONSUMER.MSG.NEXT.TRIPLANE_WORK.execute", "scheduler", nobody},
	{"$JS.API.CONSUMER.MSG.NEXT.TRIPLANE_WORK.seal", "evidence", nobody},
	{"$JS.API.CONSUMER.MSG.NEXT.TRIPLANE_WORK.clean", "cleanup", nobody},
	{"$JS.API.CONSUMER.MSG.NEXT.TRIPLANE_SUBMIT_acme.intake", "intake", nobody},
	{"$JS.API.CONSUMER.CREATE.TRIPLANE_SUBMIT_globex.intake", "intake", nobody},
	{"$JS.API.CONSUMER.CREATE.TRIPLANE_LOG.intake", nobody, nobody},
	{"$JS.API.CONSUMER.CREATE.TRIPLANE_WORK.intake.triplane.work.queued.acme.x", nobody, nobody},
	{"$JS.API.CONSUMER.MSG.NEXT.TRIPLANE_TIMERS.intake", nobody, nobody},
	{"$JS.ACK.TRIPLANE_INBOX.scheduler.1.1.1.1.0", "scheduler", nobody},
	{"$SYS.REQ.SERVER.PING", nobody, nobody},

	// What the server alone may send from one account into another.
	{"triplane.js.CONSUMER.CREATE.TRIPLANE_STATUS.c.triplane.status.acme.j", nobody, nobody},
	{"triplane.js.STREAM.MSG.GET.TRIPLANE_LOG", nobody, nobody},
	{"triplane.js.STREAM.INFO.TRIPLANE_LEASES", "executor", nobody},
	{"triplane.feed.producer_acme.x", nobody, nobody},
	{"triplane.account.producer_acme.STREAM.DELETE.TRIPLANE_STATUS", nobody, nobody},
	{"triplane.account.producer_acme.STREAM.PURGE.TRIPLANE_STATUS", "cleanup", nobody},
}

func TestEverySubjectAsEveryUser(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	limited := slices.DeleteFunc(accounts.Users(), func(user string) bool { return user == accounts.Provisioner || user == accounts.System })
	for _, user := range append(limited, strings.Fields(audience)...) {
		conn := w.client(user).Conn()
		subscribes := func(subject string) bool {
			return allowed(t, conn, func() error { _, err := conn.SubscribeSync(subject); return err })
		}
		for _, row := range subjects {
			publishes := allowed(t, conn, func() error { return conn.Publish(row.subject, nil) })
			assert.Equal(t, slices.Contains(strings.Fields(row.publishers), user), publishes, "%s publishes to %s", user, row.subject)
			assert.Equal(t, slices.Contains(strings.Fields(row.subscribers), user), subscribes(row.subject), "%s subscribes to %s", user, row.subject)
		}
		for _, wide := range []string{">", "triplane.>", "$JS.>", "$SYS.>", "_R_.>"} {
			assert.False(t, subscribes(wide), "%s subscribes to %s", user, wide)
		}
	}
}
