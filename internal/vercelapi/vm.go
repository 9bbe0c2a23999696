package vercelapi

import (
	"context"
	"net/http"
	"net/url"
	"sync"
	"time"
)

// VM is one boot of a sandbox. It is safe for concurrent use. Start all of a VM's commands through one VM
// value: it tells a command whose answer was lost from those that it has started before.
type VM struct {
	ID string

	client *Client
	path   string

	mu      sync.Mutex
	started map[string]bool
	// fed has the length of each command's input so far.
	fed map[string]int64
	// starting has, by argv, what is closed once the start that is under way has its answer.
	starting map[string]chan struct{}
}

// VM takes the id of a Session, and makes no request.
func (c *Client) VM(id string) *VM {
	patient := *c
	patient.tries = mostTriesOfVM
	return &VM{
		ID: id, client: &patient, path: "/v2/sandboxes/sessions/" + url.PathEscape(id),
		started: map[string]bool{}, fed: map[string]int64{}, starting: map[string]chan struct{}{},
	}
}

// Session returns the VM's state, also after it has stopped.
func (v *VM) Session(ctx context.Context) (Session, error) {
	reply, err := call[Instance](ctx, v.client, get(v.path, nil))
	return reply.Session, err
}

// SetPolicy replaces the network policy. What becomes of connections that are open is not documented.
func (v *VM) SetPolicy(ctx context.Context, p Policy) error {
	r := post(v.path+"/network-policy", p)
	r.secrets = p.secrets()
	_, err := call[struct{}](ctx, v.client, r)
	return err
}

// ExtendTo makes the VM's life, counted from its boot, at least so long. The API adds to it, so each try works
// out anew what is missing.
func (v *VM) ExtendTo(ctx context.Context, life time.Duration) (Session, error) {
	return retry(ctx, v.client, func(bool) (Session, error) {
		now, err := v.Session(ctx)
		if err != nil || now.Timeout >= MillisOf(life) {
			return now, err
		}
		reply, err := once[Instance](ctx, v.client, post(v.path+"/extend-timeout", struct {
			Duration Millis `json:"duration"`
		}{max(MillisOf(life)-now.Timeout, MillisOf(time.Second))}))
		return reply.Session, err
	})
}

// Stop returns once the VM has ended, which it may have before. Collect output first.
func (v *VM) Stop(ctx context.Context) (Session, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	reply, err := call[Instance](ctx, v.client, request{method: http.MethodPost, path: v.path + "/stop"})
	state, err := reply.Session, unless(err, ErrStopped)
	for pause := time.Duration(0); err == nil && !state.Status.Ended(); pause = v.client.Pause {
		if err = sleep(ctx, pause); err == nil {
			state, err = v.Session(ctx)
		}
	}
	return state, err
}

// Snapshot stores the disk and stops the VM, in one try. It expires that long after its last use, or with 0 never.
// Only tests take one: a job's files are in its checkpoints.
func (v *VM) Snapshot(ctx context.Context, expiry time.Duration) (Snapshot, error) {
	reply, err := once[struct {
		Snapshot Snapshot `json:"snapshot"`
	}](ctx, v.client, post(v.path+"/snapshot", struct {
		Expiration Millis `json:"expiration"`
	}{MillisOf(expiry)}))
	return reply.Snapshot, err
}
