package prefix

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/pkg/events"
)

// Write changes the objects as a job changed the files. written are entries of content, and deleted are entries
// of what Read gave. Links are skipped. If any file's name cannot be a key, nothing is changed at all: the job
// may have moved a file there, whose old object would be deleted. Doing it again does no harm.
func (p *Prefix) Write(ctx context.Context, content layer.Layer, written, deleted []layer.Entry) (skipped events.LeftOut, err error) {
	files, folders := map[string]bool{}, map[string]bool{}
	for _, e := range written {
		switch name := e.Path[1:]; e.Kind {
		case layer.Symlink:
			skip(&skipped, name, "is a link")
		case layer.File:
			if why := unfit(p.prefix, name); why != "" {
				return events.LeftOut{}, refuse("the name %.120q %s, so S3 cannot hold it", name, why)
			}
			files[name] = true
			noteParents(folders, name)
		case layer.Dir, layer.Deleted:
		}
	}
	// What is in the way goes first. The rest goes last, so that a failure loses no file that was moved.
	var first, last []string
	for _, e := range deleted {
		name := e.Path[1:]
		key := name
		if e.Kind == layer.Dir {
			key += "/"
		}
		if folders[name] || beneathAny(name, files) {
			first = append(first, key)
		} else {
			last = append(last, key)
		}
	}
	if err := p.remove(ctx, first); err != nil {
		return skipped, err
	}
	if err := p.putAll(ctx, content, files); err != nil {
		return skipped, err
	}
	return skipped, p.remove(ctx, last)
}

func beneathAny(name string, files map[string]bool) bool {
	for ; name != "."; name = path.Dir(name) {
		if files[name] {
			return true
		}
	}
	return false
}

func (p *Prefix) putAll(ctx context.Context, content layer.Layer, files map[string]bool) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	err := content.Walk(func(e layer.Entry, r io.Reader) error {
		if err := ctx.Err(); err != nil || e.Kind != layer.File || !files[e.Path[1:]] {
			return err
		}
		if e.Size > small {
			return p.put(ctx, e, r)
		}
		whole, err := io.ReadAll(r)
		if err == nil {
			group.Go(func() error { return p.put(ctx, e, bytes.NewReader(whole)) })
		}
		return err
	})
	return cmp.Or(group.Wait(), err)
}

func (p *Prefix) put(ctx context.Context, e layer.Entry, r io.Reader) error {
	_, err := p.client.Client.PutObject(ctx, p.bucket, p.prefix+e.Path[1:], r, e.Size, minio.PutObjectOptions{SendContentMd5: true, DisableContentSha256: true})
	return p.explain("write", e.Path[1:], err)
}

// remove takes the markers of folders after the files, and the deepest first: some servers keep real folders.
func (p *Prefix) remove(ctx context.Context, names []string) error {
	drop := func(name string) error {
		return p.explain("delete", name, p.client.RemoveObject(ctx, p.bucket, p.prefix+name, minio.RemoveObjectOptions{}))
	}
	var group errgroup.Group
	group.SetLimit(atOnce)
	var markers []string
	for _, name := range names {
		if strings.HasSuffix(name, "/") {
			markers = append(markers, name)
		} else {
			group.Go(func() error { return drop(name) })
		}
	}
	err := group.Wait()
	for i := len(markers) - 1; i >= 0 && err == nil; i-- {
		err = drop(markers[i])
	}
	return err
}
