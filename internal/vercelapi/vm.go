package vercelapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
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

// Snapshot stores the disk, and stops the VM. It expires that long after its last use, or with 0 never.
func (v *VM) Snapshot(ctx context.Context, expiry time.Duration) (Snapshot, error) {
	r := post(v.path+"/snapshot", struct {
		Expiration Millis `json:"expiration"`
	}{MillisOf(expiry)})
	return retry(ctx, v.client, func(doubt bool) (Snapshot, error) {
		reply, err := once[snapshotReply](ctx, v.client, r)
		if !doubt || !errors.Is(err, ErrStopped) {
			return reply.Snapshot, err
		}
		// A VM is stopped by its snapshot, so it cannot have two. The earlier try may have made it, or be making it.
		all, listErr := v.client.Snapshots(ctx, "")
		if i := slices.IndexFunc(all, func(s Snapshot) bool { return s.SourceSessionID == v.ID && s.Usable() }); i >= 0 {
			return all[i], nil
		}
		return Snapshot{}, errors.Join(lost{err}, listErr)
	})
}

type pathRequest struct {
	Path string `json:"path"`
}

// WriteFiles unpacks a gzipped tar file in a folder, as the VM's default user.
func (v *VM) WriteFiles(ctx context.Context, dir string, tgz []byte) error {
	_, err := call[struct{}](ctx, v.client, request{
		method: http.MethodPost, path: v.path + "/fs/write", body: tgz, header: http.Header{"Content-Type": {"application/gzip"}, "X-Cwd": {dir}},
	})
	return err
}

// Mkdir makes a folder, and those above it.
func (v *VM) Mkdir(ctx context.Context, path string) error {
	_, err := call[struct{}](ctx, v.client, post(v.path+"/fs/mkdir", pathRequest{path}))
	return err
}

// ReadFile copies a file, byte for byte, or fails with ErrNotFound. It goes on where a cut answer ended, so the
// file must not change meanwhile. An error of w is returned as it is.
func (v *VM) ReadFile(ctx context.Context, w io.Writer, path string) error {
	out := &replay{to: w}
	_, err := retry(ctx, v.client, func(bool) (none struct{}, err error) {
		resp, err := v.client.send(ctx, post(v.path+"/fs/read", pathRequest{path}))
		if err != nil {
			return none, err
		}
		defer resp.Body.Close()
		if err := expect(resp, "application/octet-stream"); err != nil {
			return none, err
		}
		out.rewind()
		if _, err = io.Copy(out, resp.Body); err != nil && out.err == nil {
			err = lost{err}
		}
		return none, err
	})
	return err
}

func expect(resp *http.Response, kind string) error {
	if got := resp.Header.Get("Content-Type"); !strings.HasPrefix(got, kind) {
		return lost{fmt.Errorf("the answer from Vercel is %q, and not %s", got, kind)}
	}
	return nil
}

// replay passes on each byte once, of a stream that starts over whenever it is asked for.
type replay struct {
	to            io.Writer
	at, delivered int64
	err           error
}

func (r *replay) rewind() { r.at = 0 }

func (r *replay) Write(p []byte) (int, error) {
	fresh := p[min(int64(len(p)), r.delivered-r.at):]
	r.at += int64(len(p))
	r.delivered += int64(len(fresh))
	if len(fresh) > 0 && r.to != nil {
		_, r.err = r.to.Write(fresh)
	}
	return len(p), r.err
}
