package events

import (
	"fmt"
	"time"
)

// Webhook is the body of a call to a tenant's webhook. It is signed as Standard Webhooks prescribes.
type Webhook struct {
	// ID is the same in each delivery of one event, and is also the header webhook-id.
	ID   string      `json:"id"`
	Type WebhookType `json:"type"`
	// Timestamp is when the job came to this status, which may be long before a delivery.
	Timestamp time.Time `json:"timestamp"`
	Data      Status    `json:"data"`
}

// WebhookType is what a webhook tells of.
type WebhookType string

// The types of webhook.
const (
	// JobEnded is a job that has its receipt, in whichever final state.
	JobEnded WebhookType = "job.ended"
	// JobWaiting is a job that waits for a person.
	JobWaiting WebhookType = "job.waiting"
)

// WebhookTypes lists the types of webhook.
var WebhookTypes = []WebhookType{JobEnded, JobWaiting}

// WebhookOf returns the event that a status stands for, if any.
func WebhookOf(s Status) (Webhook, bool) {
	w, turn := Webhook{Timestamp: s.UpdatedAt, Data: s}, 0
	switch {
	case s.State.Final():
		w.Type = JobEnded
	case s.Wait != nil && s.Wait.For.Person():
		w.Type, turn = JobWaiting, s.Wait.Turn
	default:
		return Webhook{}, false
	}
	// After a restore from a backup, a job that is submitted again has the id of the one that was lost.
	w.ID = "evt_" + KeyedID(s.Tenant, fmt.Sprint(s.ID, " ", s.CreatedAt.UnixNano(), " ", w.Type), turn)
	return w, true
}
