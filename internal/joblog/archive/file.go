package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/lazy"
	"github.com/triplane-run/triplane/pkg/events"
)

// contents is what a file holds. The catalog and the index can be made again from the files alone.
type contents struct {
	// Records are in the order of their Sequence.
	Records []Record `json:"records"`
	// Expired has the ids of the jobs that it used to hold.
	Expired []string `json:"expired"`
	// Replaces names every file that expiry made this one from, since a catalog that is restored still names one of them.
	Replaces []string `json:"replaces"`

	// file is the name that it was read by.
	file string
}

func (c contents) describe(store, file string) Part {
	p := Part{Store: store, File: file, Traits: summarize(c.Records)}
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

// largestFile bounds a file before it is compressed. One job alone can be larger than any message: the
// commands of an open step may come to events.MaxCommands times events.MaxCommandSize.
const largestFile = 1 << 30

// Neither fails with these options. A process that archives nothing makes neither.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		// It keeps twice its window for good, and a job is most like those just before it.
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
		return e
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(largestFile))
		return d
	})
)

// A file is named after its batch and its digest, so writers that disagree never share a name.
func filePrefix(batch int) string { return fmt.Sprintf("%08d-", batch) }

func fileSuffix(data []byte) string {
	return strings.TrimPrefix(events.BlobOf(data).Digest, "sha256:") + ".zst"
}

var fileName = lazy.Regexp(`^([0-9]{8,9})-[0-9a-f]{64}\.zst$`)

// batchOf returns 0 for a name that is no file's of the archive.
func batchOf(name string) int {
	match := fileName().FindStringSubmatch(name)
	if match == nil {
		return 0
	}
	n, _ := strconv.Atoi(match[1]) // it has matched
	return n
}

// write returns a file's name once it is safely stored.
func (a *Archive) write(b Batch, store string, c contents) (string, error) {
	plain, err := events.Encode(c)
	if err != nil {
		return "", err
	}
	if len(plain) > largestFile {
		return "", fmt.Errorf("the logs of batch %d are over %d MiB, so they stay in NATS", b.Number, largestFile>>20)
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
		c, err = events.DecodeUpTo[contents](largestFile, data)
	}
	if err != nil {
		return contents{}, fmt.Errorf("read the archive's file %s: %w", name, err)
	}
	c.file = name
	a.opened.Add(key, c)
	return c, nil
}

// Records returns the jobs in one part of a batch, oldest first. The caller must not change them. The error is
// Lost if the file is, or if the config no longer has its store.
func (a *Archive) Records(ctx context.Context, b Batch, part int) ([]Record, error) {
	if store := b.Parts[part].Store; !slices.Contains(a.stores.BlobNames(), store) {
		return nil, events.Refuse(events.Damaged, "the config lacks %s", storeTitle(store))
	}
	c, err := a.load(ctx, b, part)
	return c.Records, err
}

// Lost reports whether err is that of a file which reading again would not bring back.
func Lost(err error) bool {
	refusal, ok := errors.AsType[*events.Error](err)
	return ok && refusal.Code == events.Damaged
}

// load returns what a part holds now, which is in another file than b says if expiry has been at it since.
func (a *Archive) load(ctx context.Context, b Batch, part int) (contents, error) {
	for {
		p := b.Parts[part]
		c, err := a.open(b.Tenant, p.Store, p.File)
		if blob.Lost(err) {
			c, err = a.successor(b, p)
		}
		if !blob.Lost(err) {
			return c, err
		}
		// The successor may have been replaced in its turn.
		if b, err = a.batch(ctx, b.Tenant, b.Number); err != nil {
			return contents{}, err
		}
		if b.Parts[part].File == p.File {
			return contents{}, events.Refuse(events.Damaged,
				"the archive's file %s is gone from %s, or no longer matches its digest: restore it from a backup", p.File, storeTitle(p.Store))
		}
	}
}

// successor finds a file that took the place of a part's. Of several, it takes the one with the most jobs left.
func (a *Archive) successor(b Batch, p Part) (best contents, err error) {
	names, err := a.stores.History(b.Tenant, p.Store).Names(filePrefix(b.Number))
	if err != nil {
		return contents{}, err
	}
	for _, name := range names {
		c, err := a.open(b.Tenant, p.Store, name)
		if err != nil && !blob.Lost(err) {
			return contents{}, err
		}
		if slices.Contains(c.Replaces, p.File) && (best.file == "" || len(c.Records) > len(best.Records)) {
			best = c
		}
	}
	if best.file == "" {
		return contents{}, fs.ErrNotExist
	}
	return best, nil
}

func storeTitle(name string) string {
	if name == "" {
		return "the data directory"
	}
	return "the blob store " + name
}
