//go:build tools

package chaos

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/pkg/client"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// driver plays each job's caller and its reviewer.
type driver struct {
	api     *client.Client
	cluster *cluster
	outside *outside
}

// newDriver returns once jobs can be submitted.
func newDriver(t *testing.T, api *client.Client, c *cluster, o *outside) *driver {
	d := &driver{api: api, cluster: c, outside: o}
	_, err := d.api.List(t.Context(), client.Filter{})
	require.NoError(t, err)
	return d
}

var (
	errStill = errors.New("it stood still")
	errTwins = errors.New("one key gave two jobs")
)

// drive sees a job to its end, or notes why it could not.
func (d *driver) drive(ctx context.Context, j *job) {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	still := time.AfterFunc(*patience, func() { giveUp(errStill) })
	defer still.Stop()

	err := d.submit(ctx, j)
	if err == nil {
		err = d.follow(ctx, j, func() { still.Reset(*patience) })
	}
	switch refusal, refused := errors.AsType[*events.Error](err); {
	case err == nil:
		return
	case refused && refusal.Code == events.NotFound:
		j.flaw = lost
	case ctx.Err() != nil:
		j.flaw, err = stuck, context.Cause(ctx)
	default:
		j.flaw = wrong
	}
	j.why = fmt.Sprintf("%v; last seen %s in the phase %s, at revision %d", err, j.status.State, j.status.Phase, j.status.Revision)
}

func (d *driver) submit(ctx context.Context, j *job) error {
	file, err := contract.Parse("job.yaml", []byte(j.file(d.outside.base)))
	if err != nil {
		return err
	}
	var (
		twin    events.Status
		twinErr error
		sending sync.WaitGroup
	)
	if j.twin {
		sending.Go(func() { twin, twinErr = d.api.Submit(ctx, file.Job) })
	}
	j.status, err = d.api.Submit(ctx, file.Job)
	sending.Wait()
	if j.id = j.status.ID; cmp.Or(err, twinErr) == nil && j.twin && twin.ID != j.id {
		return errTwins
	}
	return cmp.Or(err, twinErr)
}

func (d *driver) follow(ctx context.Context, j *job, moved func()) error {
	// Whatever was said to an earlier revision has been answered.
	answered := 0
	for status, err := range d.api.Watch(ctx, j.id) {
		if err != nil {
			return err
		}
		moved()
		if j.status = status; status.Revision < answered {
			continue
		}
		after, err := d.respond(ctx, j, status)
		if err != nil {
			return err
		}
		answered = after.Revision
	}
	return nil
}

// respond does what a status asks of the job's people, and returns the status after that.
func (d *driver) respond(ctx context.Context, j *job, status events.Status) (events.Status, error) {
	switch review := (events.Review{Digest: status.EvidenceDigest}); {
	case status.WaitingFor == events.ForResolution:
		return d.resolve(ctx, j)
	case status.WaitingFor == events.ForApproval && j.reason == events.ReasonRejected:
		return d.api.Reject(ctx, j.id, review)
	case status.WaitingFor == events.ForApproval:
		return d.api.Approve(ctx, j.id, review)
	case status.WaitingFor == events.ForSignal:
		return d.api.Signal(ctx, j.id, events.Signal{Name: "go", Payload: json.RawMessage(strconv.Quote(j.mark))})
	case status.Phase == j.cancelIn && status.State == events.Running:
		bus.Pause(ctx, j.delay)
		after, err := d.api.Cancel(ctx, j.id, events.Cancel{})
		if refusal, ok := errors.AsType[*events.Error](err); ok && refusal.Code == events.Conflict && j.cancelIn == events.PhaseAct {
			return status, nil // the promotion won
		}
		return after, err
	default:
		return status, nil
	}
}

// resolve looks in the other system. Like a careful person, it first lets a frozen sender have its say.
func (d *driver) resolve(ctx context.Context, j *job) (events.Status, error) {
	for frozen := true; frozen && ctx.Err() == nil; bus.Pause(ctx, time.Second) {
		frozen = d.cluster.schedulerFrozen()
	}
	writes, err := d.outside.writes(j)
	if err != nil {
		return events.Status{}, err
	}
	return d.api.Resolve(ctx, j.id, events.Resolution{Done: len(writes) > 0})
}
