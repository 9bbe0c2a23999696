package archive

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/pkg/events"
)

// contents is what a file holds. The catalog and the index can be made again from the files alone.
type contents struct {
	// Records are in the order of their Sequence.
	Records []Record `json:"records"`
	// Expired has the ids of the jobs that it used to hold.
	Expired []string `json:"expired"`
}

func (c contents) describe(store, file string) Part {
	p := Part{Store: store, File: file}
	for _, r := range c.Records {
		if p.Empty() || r.Ended.Before(p.Oldest) {
			p.Oldest = r.Ended
		}
		if !slices.Contains(p.States, r.State) {
			p.States = append(p.States, r.State)
		}
	}
	return p
}

// Neither fails with these options. A process that archives nothing makes neither.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
		return e
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil)
		return d
	})
)

// A file is named after its batch and its digest, so writers that disagree never share a name.
func filePrefix(batch int) string { return fmt.Sprintf("%08d-", batch) }

func fileSuffix(data []byte) string {
	return strings.TrimPrefix(events.BlobOf(data).Digest, "sha256:") + ".zst"
}

// write returns a file's name once it is safely stored.
func (a *Archive) write(b Batch, store string, c contents) (string, error) {
	plain, err := events.Encode(c)
	if err != nil {
		return "", err
	}
	data := compressor().EncodeAll(plain, nil)
	name := filePrefix(b.Number) + fileSuffix(data)
	stored, err := a.stores.History(b.Tenant, store).PutNamed(name, data)
	if err == nil && !bytes.Equal(stored, data) {
		err = blob.ErrCorrupt
	}
	if err != nil {
		return "", fmt.Errorf("write the archive's file %s: %w", name, err)
	}
	return name, nil
}

type fileKey struct{ tenant, store, name string }

func (a *Archive) open(tenant, store, name string) (contents, error) {
	key := fileKey{tenant, store, name}
	if c, ok := a.opened.Get(key); ok {
		return c, nil
	}
	data, err := a.stores.History(tenant, store).Named(name)
	if err == nil && !strings.HasSuffix(name, fileSuffix(data)) {
		err = blob.ErrCorrupt
	}
	if err == nil {
		data, err = decompressor().DecodeAll(data, nil)
	}
	var c contents
	if err == nil {
		c, err = events.Decode[contents](data)
	}
	if err != nil {
		return contents{}, fmt.Errorf("read the archive's file %s: %w", name, err)
	}
	a.opened.Add(key, c)
	return c, nil
}

// Records returns the jobs in one part of a batch, oldest first. The caller must not change them.
func (a *Archive) Records(ctx context.Context, b Batch, part int) ([]Record, error) {
	for {
		p := b.Parts[part]
		c, err := a.open(b.Tenant, p.Store, p.File)
		if !blob.Lost(err) {
			return c.Records, err
		}
		// Expiry may have put another file in its place.
		if b, err = a.batch(ctx, b.Tenant, b.Number); err != nil {
			return nil, err
		}
		if b.Parts[part].File == p.File {
			return nil, events.Refuse(events.Damaged, "the archive's file %s is gone, or no longer matches its digest: restore it from a backup", p.File)
		}
	}
}
