package prefix

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// MostObjects bounds the memory and the requests that one prefix can take.
const MostObjects = 200_000

// Read writes a layer of all the objects, whose root is the prefix. The same objects give the same bytes.
func (p *Prefix) Read(ctx context.Context, w io.Writer, limit contract.Size) (used int64, skipped events.LeftOut, err error) {
	var listed []minio.ObjectInfo
	for object := range p.client.ListObjectsIter(ctx, p.bucket, minio.ListObjectsOptions{Prefix: p.prefix, Recursive: true}) {
		if object.Err != nil {
			return 0, skipped, p.explain("list", "", object.Err)
		}
		if listed = append(listed, minio.ObjectInfo{Key: object.Key, Size: object.Size, LastModified: object.LastModified, ETag: object.ETag}); len(listed) > MostObjects {
			return 0, skipped, refuse("its prefix has more than %d objects", MostObjects)
		}
	}
	if err := ctx.Err(); err != nil {
		return 0, skipped, err // the list just ends
	}
	objects, skipped := plan(p.prefix, listed)
	for _, o := range objects {
		if used += o.Size; o.Size < 0 || o.Size > int64(limit) || used > int64(limit) {
			return 0, skipped, refuse("its objects hold more than its size of %s", limit)
		}
	}
	out := layer.NewWriter(w)
	for batch := range slices.Chunk(objects, atOnce) {
		if err := p.copy(ctx, out, batch); err != nil {
			return 0, skipped, err
		}
	}
	return used, skipped, out.Close()
}

type object struct {
	layer.Entry
	etag string
}

func (o object) name() string { return o.Path[1:] }

// plan gives each object its entry. A key that ends in a slash is a folder, and a folder wins over a file.
func plan(prefix string, listed []minio.ObjectInfo) (objects []object, skipped events.LeftOut) {
	folders := map[string]bool{}
	for _, o := range listed {
		name, within := strings.CutPrefix(o.Key, prefix)
		if !within || name == "" {
			continue
		}
		entry := layer.Entry{Kind: layer.File, Mode: 0o644, Size: o.Size, ModTime: o.LastModified}
		if o.Size == 0 && strings.HasSuffix(name, "/") {
			name, entry.Kind, entry.Mode = strings.TrimSuffix(name, "/"), layer.Dir, 0o755
		}
		if why := unfit(prefix, name); why != "" {
			skip(&skipped, o.Key[len(prefix):], why)
			continue
		}
		if noteParents(folders, name); entry.Kind == layer.Dir {
			folders[name] = true
		}
		entry.Path = "/" + name
		objects = append(objects, object{entry, o.ETag})
	}
	slices.SortFunc(objects, func(a, b object) int { return strings.Compare(a.Path, b.Path) })
	objects = slices.DeleteFunc(objects, func(o object) bool {
		hidden := o.Kind == layer.File && folders[o.name()]
		if hidden {
			skip(&skipped, o.name(), "is also a folder")
		}
		return hidden
	})
	return objects, skipped
}

func (p *Prefix) copy(ctx context.Context, w *layer.Writer, batch []object) error {
	fetched := make([][]byte, len(batch))
	var group errgroup.Group
	for i, o := range batch {
		if 0 < o.Size && o.Size <= small {
			group.Go(func() error {
				fetched[i] = make([]byte, o.Size)
				return p.get(ctx, o, func(r io.Reader) error {
					_, err := io.ReadFull(r, fetched[i])
					return err
				})
			})
		}
	}
	err := group.Wait()
	for i, o := range batch {
		switch {
		case err != nil:
		case o.Size <= small:
			err = w.Add(o.Entry, bytes.NewReader(fetched[i]))
		default:
			err = p.get(ctx, o, func(r io.Reader) error { return w.Add(o.Entry, r) })
		}
	}
	return err
}

// get reads an object only if it is still the one that was listed.
func (p *Prefix) get(ctx context.Context, o object, take func(io.Reader) error) error {
	body, info, _, err := p.client.GetObject(ctx, p.bucket, p.prefix+o.name(), minio.GetObjectOptions{})
	if err == nil {
		defer body.Close()
	}
	switch {
	case minio.ToErrorResponse(err).StatusCode == http.StatusNotFound, err == nil && (info.Size != o.Size || info.ETag != strings.Trim(o.etag, `"`)):
		return fmt.Errorf("%q changed while its prefix was read", o.name())
	case err == nil:
		err = take(body)
	}
	return p.explain("read", o.name(), err)
}
