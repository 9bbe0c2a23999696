package kept

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Snapshot is a source, and the layers over it.
type Snapshot struct {
	events.Snapshot `json:"snapshot"`
	// Turn is that of its job when it was made. Of two saves of one job, the later wins.
	Turn int `json:"turn"`
	// Store names the blob store that has its files.
	Store string `json:"store,omitempty"`
	// DataClass and Contract are those of its job. Contract is empty unless that was a registered one.
	DataClass string `json:"data_class,omitempty"`
	Contract  string `json:"contract,omitempty"`
	// Authors are the callers whose jobs and commands made it.
	Authors []string `json:"authors,omitempty"`

	Source     *contract.Source `json:"source,omitempty"`
	Repository string           `json:"repository,omitempty"`
	Base       events.Base      `json:"base"`
	// Uploads are the files of Source.
	Uploads []File `json:"uploads,omitempty"`
	// Setup is what on_create and setup made of the source, and Work what steps made of that.
	Setup []File `json:"setup,omitempty"`
	Work  []File `json:"work,omitempty"`
}

// File is one that a snapshot is made of, and what was found in it.
type File struct {
	events.Blob `json:"blob"`
	// From is the digest of the checkpoint that it was made of, if something had to be left out.
	From     string           `json:"from,omitempty"`
	Suspects []events.Suspect `json:"suspects,omitempty"`
}

// Files lists all of a snapshot's.
func (s Snapshot) Files() []File { return slices.Concat(s.Uploads, s.Setup, s.Work) }

// Expired reports whether the snapshot's time is up, although cleanup may not have come to it.
func (s Snapshot) Expired(now time.Time) bool { return !now.Before(s.ExpiresAt) }

// Blobs drops what was found in some files.
func Blobs(files []File) (blobs []events.Blob) {
	for _, f := range files {
		blobs = append(blobs, f.Blob)
	}
	return blobs
}

// UploadsOf lists the digests of the files that a source was sent as.
func UploadsOf(source *contract.Source) []string {
	return slices.Sorted(maps.Values(contract.Job{Source: source}.Uploads()))
}

// SnapshotFiles holds those of all a tenant's snapshots in one store.
func SnapshotFiles(store stores.Blobs, tenant string) blob.Bucket {
	return store.Kept(tenant, "snapshots")
}

// SnapshotID names the snapshot that a job makes in one turn. It starts with what finds the sandbox's record.
func SnapshotID(key string, job events.Ref, turn int) string {
	short, _ := hashOf(key)
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d", job, turn))
	return fmt.Sprintf("%s%s%x", contract.SnapshotPrefix, short, sum[:6])
}

// FindSnapshot returns a tenant's snapshot, or nil.
func FindSnapshot(ctx context.Context, b *bus.Bus, tenant, id string) (*Snapshot, error) {
	if !contract.ValidSnapshotID(id) {
		return nil, nil
	}
	table := Sandboxes(b, tenant)
	sandboxes, err := table.matching(ctx, table.under(strings.TrimPrefix(id, contract.SnapshotPrefix)[:8]+".*"))
	for _, s := range sandboxes {
		if found := s.Find(id); found != nil {
			return found, nil
		}
	}
	return nil, err
}
