// Package holds is how other services reach the evidence service about holds, since only it writes the
// evidence store. The questions go by core NATS, and whoever needs an answer asks again.
package holds

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/events"
)

// Both subjects answer an Answer.
const (
	// ChangeSubject takes a Change.
	ChangeSubject = "triplane.evidence.hold"
	// HeldSubject takes a job's Ref.
	HeldSubject = "triplane.evidence.held"
)

// patience allows for a lock on each file of a large bundle.
const patience = time.Minute

// Change holds a job's evidence, or releases it.
type Change struct {
	Job         events.Ref     `json:"job"`
	Destination string         `json:"destination"`
	Record      events.Custody `json:"record"`
	// Unfinished says that the job has a log and no receipt, so an expiry can only be that of an earlier run.
	Unfinished bool `json:"unfinished,omitempty"`
}

// Answer has the record that is in force, unless there is a Refusal or a Problem.
type Answer struct {
	Record  events.Custody `json:"record"`
	Refusal *events.Error  `json:"refusal,omitempty"`
	Problem string         `json:"problem,omitempty"`
}

// Make returns the record of a change, once it is in force. Making it twice does no harm.
func Make(ctx context.Context, b *bus.Bus, change Change) (events.Custody, error) {
	return ask(ctx, b, ChangeSubject, change)
}

// Held reports whether a job's evidence is held. After an error it may be.
func Held(ctx context.Context, b *bus.Bus, job events.Ref) (bool, error) {
	record, err := ask(ctx, b, HeldSubject, job)
	return err != nil || record.Event == events.EvidenceHeld, err
}

func ask[Question any](ctx context.Context, b *bus.Bus, subject string, question Question) (events.Custody, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	answer, err := bus.Call[Answer](ctx, b, subject, question)
	switch {
	case err != nil:
		return events.Custody{}, fmt.Errorf("ask the evidence service: %w", err)
	case answer.Refusal != nil:
		return events.Custody{}, answer.Refusal
	case answer.Problem != "":
		return events.Custody{}, errors.New(answer.Problem)
	default:
		return answer.Record, nil
	}
}
