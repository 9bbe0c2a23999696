package bus

import (
	"context"
	"errors"
	"fmt"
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
	// Submissions is what producers sent, until intake has put its answer in Replies.
	Submissions Stream = "TRIPLANE_SUBMIT"
	Replies     Stream = "TRIPLANE_REPLIES"
	// Hooks holds the webhooks that are still to be delivered.
	Hooks Stream = "TRIPLANE_HOOKS"
	// Settings keeps the latest message on each subject, for the little state that belongs to no job.
	Settings Stream = "TRIPLANE_SETTINGS"
)

var streamConfigs = map[Stream]jetstream.StreamConfig{
	Inbox:       {Subjects: []string{"triplane.inbox.>"}, Retention: jetstream.WorkQueuePolicy},
	Reports:     {Subjects: []string{"triplane.report.>"}, Retention: jetstream.WorkQueuePolicy},
	Timers:      {Subjects: []string{"triplane.timer.>"}, Retention: jetstream.WorkQueuePolicy, AllowMsgSchedules: true},
	JobLog:      {Subjects: []string{"triplane.log.>"}, DenyDelete: true},
	Work:        {Subjects: []string{"triplane.work.>"}, Retention: jetstream.WorkQueuePolicy},
	Statuses:    {Subjects: []string{"triplane.status.>"}, MaxMsgsPerSubject: 1},
	Leases:      {Subjects: []string{"triplane.lease.>"}, MaxMsgsPerSubject: 1, MaxAge: time.Minute},
	Submissions: {Subjects: []string{"triplane.submit.*"}, Retention: jetstream.WorkQueuePolicy},
	Replies:     {Subjects: []string{"triplane.reply.>"}, MaxMsgsPerSubject: 1, MaxAge: 7 * 24 * time.Hour},
	Hooks:       {Subjects: []string{"triplane.hook.>"}, Retention: jetstream.WorkQueuePolicy},
	Settings:    {Subjects: []string{"triplane.setting.>"}, MaxMsgsPerSubject: 1},
	DeadLetters: {Subjects: []string{"triplane.dead.>"}},
}

// openStreams leaves a stream that exists as it is, so an operator's own settings hold.
func openStreams(ctx context.Context, js jetstream.JetStream) (map[Stream]jetstream.Stream, error) {
	streams := map[Stream]jetstream.Stream{}
	for name, config := range streamConfigs {
		config.Name = string(name)
		stream, err := js.Stream(ctx, config.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			stream, err = js.CreateStream(ctx, config)
		}
		if err != nil {
			return nil, fmt.Errorf("open the stream %s: %w", name, err)
		}
		streams[name] = stream
	}
	return streams, nil
}

// InboxSubject takes a job's requests.
func InboxSubject(job events.Ref) string { return "triplane.inbox." + job.String() }

// ReportSubject takes a job's reports.
func ReportSubject(job events.Ref) string { return "triplane.report." + job.String() }

// JobOf returns the job whose tenant and id end a subject.
func JobOf(subject string) (events.Ref, bool) {
	tokens := strings.Split(subject, ".")
	if len(tokens) < 4 {
		return events.Ref{}, false
	}
	job := events.Ref{Tenant: tokens[len(tokens)-2], ID: tokens[len(tokens)-1]}
	return job, events.ValidID(job.ID)
}
