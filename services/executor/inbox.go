package executor

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/internal/work"
)

// inbox is a layer of the job's input files, and of what its earlier steps received.
func (a *assignment) inbox(order *work.Order) layer.Layer {
	return layer.Piped(func(w io.Writer) error { return a.writeInbox(layer.NewWriter(w), order) })
}

func (a *assignment) writeInbox(w *layer.Writer, order *work.Order) error {
	for _, dir := range []string{filesDir, resultsDir} {
		if err := w.Add(layer.Entry{Path: dir, Kind: layer.Dir, Mode: 0o755}, nil); err != nil {
			return err
		}
	}
	files := a.submission.Job.Files
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := addBlob(w, layer.Entry{Path: filesDir + "/" + name, Mode: 0o555}, a.files, files[name].Blob); err != nil {
			return fmt.Errorf("the input file %s: %w", name, err)
		}
	}
	for step, reply := range order.Replies {
		if len(reply) == 0 {
			reply = []byte("null")
		}
		entry := layer.Entry{Path: resultsDir + "/" + step + ".json", Kind: layer.File, Mode: 0o444, Size: int64(len(reply))}
		if err := w.Add(entry, bytes.NewReader(reply)); err != nil {
			return err
		}
	}
	return w.Close()
}

// addBlob puts a stored file in a layer.
func addBlob(w *layer.Writer, entry layer.Entry, bucket blob.Bucket, digest string) error {
	stored, err := bucket.Stat(digest)
	if err != nil {
		return err
	}
	content, err := bucket.Open(digest)
	if err != nil {
		return err
	}
	defer content.Close()
	entry.Kind, entry.Size = layer.File, stored.Size
	if err := w.Add(entry, content); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, content) // reaching the end is what verifies it
	return err
}
