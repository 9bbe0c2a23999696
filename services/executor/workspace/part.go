package workspace

import (
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/pkg/events"
)

// Part returns a layer of the base's files and links that a glob matches, and a digest of all that a guest can
// learn from it. It has no .git, no other folders than those above the files, and none of the source's times.
func (b *Base) Part(globs []string) (part layer.Layer, digest string, err error) {
	if b.Layer == nil {
		return nil, events.BlobOf(nil).Digest, nil
	}
	if part, err = b.Matching(globs); err != nil {
		return nil, "", err
	}
	part = part.Filter(func(e *layer.Entry) bool {
		e.Mode, e.ModTime = permissions((&node{Entry: *e}).blob().Mode), time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
		return true
	})
	var lines []string
	err = part.Walk(func(e layer.Entry, content io.Reader) error {
		sum := sha256.New()
		_, err := io.Copy(sum, content)
		lines = append(lines, fmt.Sprintf("%q %c %o %q %x", e.Path, e.Kind, e.Mode, e.Target, sum.Sum(nil)))
		return err
	})
	slices.Sort(lines) // a commit and a folder list the same files in different orders
	return part, events.BlobOf(fmt.Append(nil, lines)).Digest, err
}
