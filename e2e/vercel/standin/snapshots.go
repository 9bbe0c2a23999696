//go:build linux

package standin

import (
	"cmp"
	"net/http"
	"os"
	"slices"
	"strconv"

	"github.com/triplane-run/triplane/e2e/vercel/standin/vm"
)

const created = "created"

// snapshot is a disk at rest. Its record outlives it.
type snapshot struct {
	ID              string   `json:"id"`
	SourceSessionID string   `json:"sourceSessionId"`
	ParentID        string   `json:"parentId,omitempty"`
	Region          string   `json:"region"`
	Regions         []string `json:"regions"`
	Status          string   `json:"status"`
	SizeBytes       int64    `json:"sizeBytes"`
	CreationMethod  string   `json:"creationMethod"`
	CreatedAt       int64    `json:"createdAt"`
	UpdatedAt       int64    `json:"updatedAt"`
	LastUsedAt      int64    `json:"lastUsedAt"`
	ExpiresAt       int64    `json:"expiresAt,omitempty"`

	of                  key
	owner               *sandbox
	image, runtime, cwd string
	// lifetime counts from the last use. Zero is for ever.
	lifetime int64
}

func (snap *snapshot) use(now int64) {
	if snap.LastUsedAt = now; snap.lifetime > 0 {
		snap.ExpiresAt = now + snap.lifetime
	}
}

// keep makes a snapshot of a halted VM's disk, and returns a copy of its record.
func (s *Server) keep(v *session, method string, lifetime *int64) *snapshot {
	box, now := v.box, s.now()
	rules := cmp.Or(box.KeepLastSnapshots, &retention{})
	snap := &snapshot{
		ID: s.newID("snap"), SourceSessionID: v.ID, ParentID: v.SourceSnapshotID, Region: v.Region, Regions: []string{v.Region},
		Status: created, SizeBytes: vm.Size(v.config.Disk), CreationMethod: method, CreatedAt: now, UpdatedAt: now,
		of: key{box.project, box.Name}, owner: box, image: box.Image, runtime: box.Runtime, cwd: box.Cwd,
		lifetime: *cmp.Or(lifetime, rules.Expiration, box.SnapshotExpiration, new(int64(30*day))),
	}
	snap.use(now)
	if os.Rename(v.config.Disk, s.path(snap.ID)) != nil {
		snap.Status = "failed"
	}
	s.snapshots[snap.ID], box.CurrentSnapshotID, v.SnapshottedAt = snap, snap.ID, now
	if all := s.snapshotsOf(box); rules.Count > 0 && *cmp.Or(rules.DeleteEvicted, new(true)) {
		for _, evicted := range all[:max(len(all)-rules.Count, 0)] {
			s.discard(evicted)
		}
	}
	return new(*snap)
}

// snapshotsOf returns those that a sandbox took and that still exist, oldest first.
func (s *Server) snapshotsOf(box *sandbox) (all []*snapshot) {
	for _, snap := range s.snapshots {
		if snap.owner == box && snap.Status == created {
			all = append(all, snap)
		}
	}
	slices.SortFunc(all, func(a, b *snapshot) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

func (s *Server) usable(id string) *snapshot {
	if snap := s.snapshots[id]; snap != nil && snap.Status == created {
		return snap
	}
	return nil
}

func (s *Server) inUse(snap *snapshot) bool {
	for _, box := range s.sandboxes {
		if box.CurrentSnapshotID == snap.ID {
			return true
		}
	}
	return false
}

func (s *Server) discard(snap *snapshot) {
	if snap != nil && snap.Status == created {
		snap.Status, snap.UpdatedAt = "deleted", s.now()
		s.remove(s.path(snap.ID))
	}
}

func (s *Server) getSnapshot(c *call) (*reply, error) {
	id := c.r.PathValue("id")
	if snap := s.snapshots[id]; snap != nil {
		return &reply{Snapshot: new(*snap)}, nil
	}
	return nil, notFound("snapshot", id)
}

func (s *Server) deleteSnapshot(c *call) (*reply, error) {
	s.discard(s.snapshots[c.r.PathValue("id")])
	return s.getSnapshot(c)
}

// listSnapshots shows deleted ones too, and those of deleted sandboxes.
func (s *Server) listSnapshots(c *call) (*reply, error) {
	project := c.Query.Get("project")
	if err := checkProject("project", project); err != nil {
		return nil, err
	}
	var all []snapshot
	for _, snap := range s.snapshots {
		if snap.of.project == project && (c.Sandbox == "" || c.Sandbox == snap.of.name) {
			all = append(all, *snap)
		}
	}
	all, pages, err := page(c, all, func(snap snapshot) string { return snap.ID })
	return &reply{Snapshots: all, Pagination: pages}, err
}

type treeNode struct {
	Snapshot snapshot   `json:"snapshot"`
	Siblings []snapshot `json:"siblings"`
	Count    string     `json:"count"`
}

// snapshotTree walks to a snapshot's ancestors, or with sortOrder=asc along its first descendants, in one page.
func (s *Server) snapshotTree(c *call) (*reply, error) {
	var nodes []treeNode
	s.mu.Lock()
	for at := s.snapshots[c.Query.Get("snapshotId")]; at != nil; {
		siblings := slices.DeleteFunc(s.children(at.ParentID), func(other snapshot) bool { return other.ID == at.ID })
		nodes = append(nodes, treeNode{*at, siblings, strconv.Itoa(len(siblings) + 1)})
		next := at.ParentID
		if c.Query.Get("sortOrder") == "asc" {
			next = append(s.children(at.ID), snapshot{})[0].ID
		}
		at = s.snapshots[next]
	}
	s.mu.Unlock()
	if len(nodes) == 0 {
		return nil, notFound("snapshot", c.Query.Get("snapshotId"))
	}
	c.json(http.StatusOK, struct {
		Anchor     treeNode   `json:"anchor"`
		Snapshots  []treeNode `json:"snapshots"`
		Pagination pagination `json:"pagination"`
	}{nodes[0], nodes[1:], pagination{Count: len(nodes) - 1}})
	return nil, nil
}

func (s *Server) children(id string) []snapshot {
	all := []snapshot{}
	for _, snap := range s.snapshots {
		if id != "" && snap.ParentID == id {
			all = append(all, *snap)
		}
	}
	slices.SortFunc(all, func(a, b snapshot) int { return cmp.Compare(a.ID, b.ID) })
	return all
}
