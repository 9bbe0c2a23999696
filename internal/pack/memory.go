package pack

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/triplane-run/triplane/pkg/events"
)

// memoryLife is far less than an upload's, so that a job has nearly as long to name one that is used again.
const memoryLife = 24 * time.Hour

// Memory spares a commit being packed and sent again. Its zero value remembers nothing.
type Memory struct {
	// Dir has a small file for each recent pack, with its digest. It may be removed at any time.
	Dir string
	// Held reports whether an upload is still where a new one would go.
	Held func(ctx context.Context, digest string) bool
}

// recall returns the digest that send gave for the same facts, if that upload is still held. Otherwise it calls send.
// The facts are all that the pack's content depends on.
func (m Memory) recall(ctx context.Context, facts []string, send func() (digest string, err error)) (string, error) {
	if m.Dir == "" {
		return send()
	}
	name := filepath.Join(m.Dir, fmt.Sprintf("pack-%x", sha256.Sum256(fmt.Appendf(nil, "%q", facts))))
	if digest, _ := os.ReadFile(name); events.ValidDigest(string(digest)) && fresh(name) && m.Held(ctx, string(digest)) {
		return string(digest), nil
	}
	digest, err := send()
	if err == nil {
		m.note(name, digest)
	}
	return digest, err
}

// note also forgets what is too old. If it fails, the next job only takes longer.
func (m Memory) note(name, digest string) {
	_ = os.MkdirAll(m.Dir, 0o700)
	_ = os.WriteFile(name, []byte(digest), 0o600)
	known, _ := os.ReadDir(m.Dir)
	for _, entry := range known {
		if other := filepath.Join(m.Dir, entry.Name()); strings.HasPrefix(entry.Name(), "pack-") && !fresh(other) {
			_ = os.Remove(other)
		}
	}
}

func fresh(name string) bool {
	info, err := os.Stat(name)
	return err == nil && time.Since(info.ModTime()) < memoryLife
}
