package oci

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"io"

	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/pkg/events"
)

// Read opens a layer as a plain tar file. Only the read that reaches its end checks it, so nothing that came of it may
// be used before that. progress, unless nil, is told of each further piece of the layer's Size.
func (i *Image) Read(ctx context.Context, layer Layer, progress func(n int64)) (io.ReadCloser, error) {
	packed, err := openChecked(ctx, i.source, events.Blob{Digest: layer.Digest, Size: layer.Size}, progress)
	if err != nil {
		return nil, err
	}
	r := &layerReader{layer: layer, packed: packed, sum: sha256.New()}
	if r.plain, err = Decompress(packed); err != nil {
		defer packed.Close()
		return nil, r.finish(err)
	}
	return r, nil
}

type layerReader struct {
	layer  Layer
	packed *checked
	plain  io.ReadCloser
	sum    hash.Hash
}

func (r *layerReader) Read(p []byte) (int, error) {
	n, err := r.plain.Read(p)
	r.sum.Write(p[:n])
	if err != nil {
		err = r.finish(err)
	}
	return n, err
}

// finish judges the layer once its tar has ended. What went wrong beneath explains whatever went wrong above.
func (r *layerReader) finish(end error) error {
	if _, err := io.Copy(io.Discard, r.packed); err != nil {
		return err
	}
	switch {
	case !errors.Is(end, io.EOF):
		return Errorf(Corrupt, "its layer %s cannot be decompressed: %v", r.layer.Digest, end)
	case events.Digest(r.sum.Sum(nil)) != r.layer.DiffID:
		return Errorf(Corrupt, "its layer %s does not hold what its config says", r.layer.Digest)
	}
	return io.EOF
}

func (r *layerReader) Close() error {
	_ = r.plain.Close() // only repeats what a read said
	return r.packed.Close()
}

// LayerType tells how a tar file is compressed by its first bytes. Docker does too, since media types are often wrong.
func LayerType(r *bufio.Reader) (types.MediaType, error) {
	switch start, err := r.Peek(4); {
	case err != nil && !errors.Is(err, io.EOF):
		return "", err
	case bytes.HasPrefix(start, []byte{0x1f, 0x8b, 8}):
		return types.OCILayer, nil
	case bytes.Equal(start, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		return types.OCILayerZStd, nil
	default:
		return types.OCIUncompressedLayer, nil
	}
}

// Decompress undoes gzip or zstd, and leaves anything else as it is. Closing the result does not close r.
func Decompress(r io.Reader) (io.ReadCloser, error) {
	const largestWindow = 128 << 20 // that of zstd --long
	buffered := bufio.NewReaderSize(r, 256<<10)
	media, err := LayerType(buffered)
	switch media {
	case types.OCILayer:
		return gzip.NewReader(buffered)
	case types.OCILayerZStd:
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(largestWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	default:
		return io.NopCloser(buffered), err
	}
}

// checked reads a file that must have a size and a digest. Its first error is also its answer ever after.
type checked struct {
	io.ReadCloser
	ctx      context.Context
	want     events.Blob
	progress func(int64)
	sum      hash.Hash
	size     int64
	err      error
}

func openChecked(ctx context.Context, source Source, file events.Blob, progress func(int64)) (*checked, error) {
	r, err := source.Blob(ctx, file.Digest)
	if errors.Is(err, blob.ErrCorrupt) {
		err = corrupt(file.Digest)
	}
	return &checked{ReadCloser: r, ctx: ctx, want: file, progress: progress, sum: sha256.New()}, err
}

func (c *checked) Read(p []byte) (n int, _ error) {
	if c.err == nil {
		c.err = c.ctx.Err()
	}
	if c.err != nil {
		return 0, c.err
	}
	n, c.err = c.ReadCloser.Read(p)
	c.sum.Write(p[:n])
	c.size += int64(n)
	differs := errors.Is(c.err, io.EOF) && events.Blob{Digest: events.Digest(c.sum.Sum(nil)), Size: c.size} != c.want
	if differs || c.size > c.want.Size || errors.Is(c.err, blob.ErrCorrupt) {
		n, c.err = 0, corrupt(c.want.Digest)
	}
	if c.progress != nil && n > 0 {
		c.progress(int64(n))
	}
	return n, c.err
}
