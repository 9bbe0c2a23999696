package events

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/triplane-run/triplane/internal/lazy"
)

// Blob names stored bytes. Events carry blobs, never logs or files.
type Blob struct {
	// Digest is "sha256:" and 64 hex digits.
	Digest string `json:"digest"`
	Size   int64  `json:"size"`
}

// BlobOf names data.
func BlobOf(data []byte) Blob {
	sum := sha256.Sum256(data)
	return Blob{Digest: Digest(sum[:]), Size: int64(len(data))}
}

// Digest writes a SHA-256 sum as a digest.
func Digest(sum []byte) string { return "sha256:" + hex.EncodeToString(sum) }

var digestForm = lazy.Regexp(`^sha256:[0-9a-f]{64}$`)

// ValidDigest reports whether s has the form of a digest.
func ValidDigest(s string) bool { return digestForm().MatchString(s) }

// Change is one file of a diff.
type Change struct {
	Path string `json:"path"`
	// From is the old path of a renamed file.
	From string `json:"from,omitempty"`
	// Kind is added, modified, deleted or renamed.
	Kind    string `json:"kind"`
	Added   int    `json:"added,omitempty"`
	Removed int    `json:"removed,omitempty"`
	Binary  bool   `json:"binary,omitempty"`
	// Symlink is set when the path is a symbolic link after the change.
	Symlink bool `json:"symlink,omitempty"`
}
