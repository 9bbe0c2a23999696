package client

import (
	"context"
	"io"
	"sync/atomic"

	"github.com/triplane-run/triplane/internal/oci"
	"github.com/triplane-run/triplane/internal/oci/archive"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// ImportOptions may be left empty.
type ImportOptions struct {
	// Name is given to the file's only image, or picks out one of several. Without it, each keeps its own.
	Name string
	// DataClass chooses the store, where the operator's policy has one for each.
	DataClass string
	// Progress is told how much of an image's files has been sent. It may be called from another goroutine.
	Progress func(name string, sent, total int64)
}

// ImportImages sends the images of an OCI layout or of a `docker save` file, after which the tenant's jobs can name
// them. The path is a folder, or a tar file that may be compressed with gzip or zstd. It takes the role admin. After
// an error, the images that are returned were imported all the same.
func (c *Client) ImportImages(ctx context.Context, path string, o ImportOptions) (imported []events.Import, err error) {
	blame := func(err error) error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return events.Refuse(events.Invalid, "%s cannot be imported: %v", path, err)
	}
	source, err := archive.Open(ctx, path)
	if err != nil {
		return nil, blame(err)
	}
	defer source.Close()
	entries, err := source.Choose(o.Name)
	if err != nil {
		return nil, blame(err)
	}
	up := imageUpload{client: c, source: source, options: o, blame: blame, done: map[events.Blob]bool{}}
	for _, entry := range entries {
		if err := up.send(ctx, entry); err != nil {
			return imported, err
		}
		record, err := call[events.Import](ctx, c, "/v1/images", events.ImportRequest{Reference: entry.Name, Digest: entry.Digest, DataClass: o.DataClass})
		if err != nil {
			return imported, err
		}
		imported = append(imported, record)
	}
	return imported, nil
}

type imageUpload struct {
	client  *Client
	source  oci.Source
	options ImportOptions
	// blame makes an error the file's.
	blame func(error) error
	done  map[events.Blob]bool
}

func (u imageUpload) send(ctx context.Context, entry archive.Entry) error {
	contents, err := oci.Inventory(ctx, u.source, entry.Digest)
	if err != nil {
		return u.blame(err)
	}
	var before int64
	for _, file := range contents.Files {
		progress := func(n int64) {
			if u.options.Progress != nil {
				u.options.Progress(entry.Name, before+n, contents.Size())
			}
		}
		if !u.done[file] {
			if err := u.client.redo(ctx, func() error { return u.sendFile(ctx, file, progress) }); err != nil {
				return err
			}
		}
		u.done[file], before = true, before+file.Size
	}
	return nil
}

func (u imageUpload) sendFile(ctx context.Context, file events.Blob, progress func(int64)) error {
	r, err := u.source.Blob(ctx, file.Digest)
	if err != nil {
		return u.blame(err)
	}
	defer r.Close()
	source := &watchedReader{Reader: &meteredReader{Reader: r, progress: progress}}
	stored, err := u.client.UploadFor(ctx, contract.Job{Input: map[string]string{contract.DataClassInput: u.options.DataClass}}, source)
	switch {
	case source.failed.Load():
		return u.blame(err)
	case err == nil && stored != file:
		return u.blame(oci.Errorf(oci.Corrupt, "its file %s does not match that digest: save the image again", file.Digest))
	default:
		return err
	}
}

type meteredReader struct {
	io.Reader
	progress func(sent int64)
	sent     atomic.Int64
}

func (m *meteredReader) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	m.progress(m.sent.Add(int64(n)))
	return n, err
}
