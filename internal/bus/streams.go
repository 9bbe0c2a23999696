package bus

import (
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/triplane-run/triplane/pkg/events"
)

// Stream is the name of a JetStream stream.
type Stream string

// The streams.
const (
	// Inbox is what intake accepted, and Reports what workers did. They are apart so that no worker
	// can send an approval.
	Inbox   Stream = "TRIPLANE_INBOX"
	Reports Stream = "TRIPLANE_REPORTS"
	Timers  Stream = "TRIPLANE_TIMERS"
	// JobLog is the truth. Only the scheduler appends to it.
	JobLog Stream = "TRIPLANE_LOG"
	Work   Stream = "TRIPLANE_WORK"
	// Statuses and Leases keep the latest message of each job and each executor.
	Statuses    Stream = "TRIPLANE_STATUS"
	Leases      Stream = "TRIPLANE_LEASES"
	DeadLetters Stream = "TRIPLANE_DEAD"
	// Submissions is what the default tenant's producers sent, until intake has put its answer in Replies.
	Submissions Stream = "TRIPLANE_SUBMIT"
	Replies     Stream = "TRIPLANE_REPLIES"
	// Hooks holds the webhooks that are still to be delivered.
	Hooks Stream = "TRIPLANE_HOOKS"
	// Settings keeps the latest message on each subject, for the little state that belongs to no job.
	Settings Stream = "TRIPLANE_SETTINGS"
	// Archive is the index of the finished jobs that left JobLog for the stores.
	Archive Stream = "TRIPLANE_ARCHIVE"
)

var streamConfigs = map[Stream]jetstream.StreamConfig{
	Inbox:       {Subjects: []string{"triplane.inbox.>"}, Retention: jetstream.WorkQueuePolicy},
	Reports:     {Subjects: []string{"triplane.report.>"}, Retention: jetstream.WorkQueuePolicy},
	Timers:      {Subjects: []string{"triplane.timer.>"}, Retention: jetstream.WorkQueuePolicy, AllowMsgSchedules: true},
	JobLog:      {Subjects: []string{"triplane.log.>"}, DenyDelete: true},
	Work:        {Subjects: []string{"triplane.work.>"}, Retention: jetstream.WorkQueuePolicy},
	Statuses:    {Subjects: []string{"triplane.status.>"}, MaxMsgsPerSubject: 1},
	Leases:      {Subjects: []string{"triplane.lease.>"}, MaxMsgsPerSubject: 1, MaxAge: time.Minute},
	Hooks:       {Subjects: []string{"triplane.hook.>"}, Retention: jetstream.WorkQueuePolicy, MaxAge: 30 * 24 * time.Hour},
	Settings:    {Subjects: []string{"triplane.setting.>"}, MaxMsgsPerSubject: 1},
	Archive:     {Subjects: []string{"triplane.archive.>"}, MaxMsgsPerSubject: 1},
	DeadLetters: {Subjects: []string{"triplane.dead.>"}, MaxMsgs: MostDeadLetters, MaxBytes: deadLetterBytes},
}

// replyAge is how long a producer may stay away.
const replyAge = 7 * 24 * time.Hour

// SubmissionsOf names the stream of a tenant's submit subject. Each has its own, because message ids,
// conditions on a publish and limits all hold for a whole stream.
func SubmissionsOf(tenant string) Stream { return Submissions.of(tenant) }

// RepliesOf names the stream of a tenant's answers and claims. Each has its own, so that none can crowd out another's.
func RepliesOf(tenant string) Stream { return Replies.of(tenant) }

func (s Stream) of(tenant string) Stream {
	if tenant == events.DefaultTenant {
		return s
	}
	return s + Stream("_"+tenant)
}

// ClaimSubject says which of a tenant's requests has an id.
func ClaimSubject(tenant, requestID string) string {
	return "triplane.claim." + tenant + "." + requestID
}

func repliesConfig(tenant string) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: string(RepliesOf(tenant)), Subjects: []string{events.ReplySubject(tenant, ">"), ClaimSubject(tenant, ">")},
		MaxMsgsPerSubject: 1, MaxAge: replyAge, MaxBytes: 256 << 20,
	}
}

// submissionsConfig refuses a publish when the stream is full, so that no accepted request is dropped.
func submissionsConfig(tenant string) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: string(SubmissionsOf(tenant)), Subjects: []string{"triplane.submit." + tenant}, Retention: jetstream.WorkQueuePolicy,
		MaxBytes: 64 << 20, MaxMsgs: 100_000, Discard: jetstream.DiscardNew,
	}
}

// InboxSubject takes a job's requests.
func InboxSubject(job events.Ref) string { return "triplane.inbox." + job.String() }

// ReportSubject takes a job's reports.
func ReportSubject(job events.Ref) string { return "triplane.report." + job.String() }

const progressPrefix = "triplane.report.executor."

// ProgressSubject takes the reports of a job's executor, which has no right to ReportSubject.
func ProgressSubject(job events.Ref) string { return progressPrefix + job.String() }

// FromExecutor reports whether a subject is a ProgressSubject.
func FromExecutor(subject string) bool {
	job, ok := strings.CutPrefix(subject, progressPrefix)
	return ok && strings.Contains(job, ".") // or else the tenant is named executor
}

// JobOf returns the job whose tenant and id end a subject.
func JobOf(subject string) (events.Ref, bool) {
	tokens := strings.Split(subject, ".")
	if len(tokens) < 4 {
		return events.Ref{}, false
	}
	job := events.Ref{Tenant: tokens[len(tokens)-2], ID: tokens[len(tokens)-1]}
	return job, events.ValidTenant(job.Tenant) && events.ValidID(job.ID)
}
