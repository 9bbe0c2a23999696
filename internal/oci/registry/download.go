package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/triplane-run/triplane/internal/oci"
)

// mostTries bounds the connections of one download.
const mostTries = 4

// download is a file that goes on from where it was, if its connection is cut or falls silent.
type download struct {
	ctx    context.Context
	cancel context.CancelFunc
	from   *Repository
	digest string

	offset int64
	tries  int
	body   io.ReadCloser
	hangUp context.CancelCauseFunc
	// skip is what is still to be passed over, where the server ignored the range.
	skip int64
}

func (d *download) connect() error {
	for {
		d.disconnect()
		select {
		case <-d.ctx.Done():
			return d.from.unreachable(d.ctx.Err())
		case <-time.After(time.Duration(d.tries*d.tries) * 100 * time.Millisecond):
		}
		d.tries++
		if err := d.request(); err == nil || oci.Lasting(err) || d.tries == mostTries {
			return err
		}
	}
}

func (d *download) request() error {
	header := http.Header{}
	if d.offset > 0 {
		header.Set("Range", fmt.Sprintf("bytes=%d-", d.offset))
	}
	var ctx context.Context
	ctx, d.hangUp = context.WithCancelCause(d.ctx)
	response, err := d.from.fetch(ctx, http.MethodGet, "/blobs/"+d.digest, header, "file "+d.digest) //nolint:bodyclose // disconnect closes it
	if err != nil {
		return err
	}
	if d.body, d.skip = response.Body, 0; response.StatusCode == http.StatusOK {
		d.skip = d.offset
	}
	return nil
}

func (d *download) Read(p []byte) (int, error) {
	for d.body != nil {
		n, err := d.receive(p)
		d.offset += int64(n)
		switch {
		case err == nil, errors.Is(err, io.EOF):
			return n, err
		case d.tries == mostTries:
			return n, d.from.unreachable(err)
		}
		if err := d.connect(); err != nil || n > 0 {
			return n, err
		}
	}
	return 0, d.from.unreachable(io.ErrUnexpectedEOF)
}

func (d *download) receive(p []byte) (int, error) {
	hangUp := d.hangUp
	for {
		piece := p
		if d.skip > 0 {
			piece = p[:min(int64(len(p)), d.skip)]
		}
		silence := time.AfterFunc(patience, func() { hangUp(context.DeadlineExceeded) })
		n, err := d.body.Read(piece)
		silence.Stop()
		if d.skip == 0 {
			return n, err
		}
		if d.skip -= int64(n); err != nil || len(p) == 0 {
			return 0, err
		}
	}
}

func (d *download) disconnect() {
	if d.body != nil {
		_ = d.body.Close()
		d.body = nil
	}
	if d.hangUp != nil {
		d.hangUp(nil)
	}
}

func (d *download) Close() error {
	d.disconnect()
	d.cancel()
	return nil
}
