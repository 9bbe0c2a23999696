package vercelapi

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
)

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
