//go:build linux

package standin

import (
	"cmp"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/e2e/vercel/standin/vm"
)

// readOnly is the mode of a mount that shows a drive as it was at boot.
const readOnly = "snapshot"

type drive struct {
	ID            string `json:"id"`
	Name          string `json:"name"`
	ProjectID     string `json:"projectId"`
	Region        string `json:"region"`
	MaxSizeBytes  int64  `json:"maxSizeBytes"`
	CreatedAt     int64  `json:"createdAt"`
	UpdatedAt     int64  `json:"updatedAt"`
	ParentDriveID string `json:"parentDriveId,omitempty"`
	RootDriveID   string `json:"rootDriveId,omitempty"`
	// These name the writer.
	CurrentSessionID   string `json:"currentSessionId,omitempty"`
	CurrentSandboxName string `json:"currentSandboxName,omitempty"`

	// formatted is set once a writer has had it.
	formatted bool
}

// createDrive returns a drive that exists as it is, unless the call contradicts it.
func (s *Server) createDrive(c *call) (*reply, error) {
	var in struct {
		ProjectID    string `json:"projectId"`
		Region       string `json:"region"`
		MaxSizeBytes int64  `json:"maxSizeBytes"`
	}
	if err := c.decode(&in); err != nil {
		return nil, err
	}
	name, region := c.r.PathValue("drive"), cmp.Or(in.Region, s.options.Region)
	switch d, err := s.drives[key{in.ProjectID, name}], cmp.Or(checkProject("projectId", in.ProjectID), checkName(name)); {
	case err != nil:
		return nil, err
	case !slices.Contains(regions, region) || in.MaxSizeBytes < 0 || in.MaxSizeBytes > largestDrive:
		return nil, badRequest("Invalid request: `region` or `maxSizeBytes`")
	case d != nil && (cmp.Or(in.Region, d.Region) != d.Region || cmp.Or(in.MaxSizeBytes, d.MaxSizeBytes) != d.MaxSizeBytes):
		return nil, refuse(http.StatusConflict, "conflict", "The drive '%s' exists with another region or size", name)
	case d != nil:
		return &reply{Drive: new(*d)}, nil
	}
	d := drive{ID: s.newID("drv"), Name: name, ProjectID: in.ProjectID, Region: region, MaxSizeBytes: cmp.Or(in.MaxSizeBytes, s.options.Plan.DriveSize)}
	if err := os.Mkdir(s.path(d.ID), 0o700); err != nil {
		return nil, err
	}
	return s.record(d), nil
}

func (s *Server) record(d drive) *reply {
	d.CreatedAt, d.UpdatedAt = s.now(), s.now()
	s.drives[key{d.ProjectID, d.Name}] = new(d)
	return &reply{Drive: &d}
}

func (s *Server) getDrive(c *call) (*reply, error) {
	name, err := c.key("drive")
	if d := s.drives[name]; d != nil {
		return &reply{Drive: new(*d)}, nil
	}
	return nil, cmp.Or(err, notFound("drive", name.name))
}

func (s *Server) forkDrive(c *call) (*reply, error) {
	var in struct {
		Name string `json:"name"`
	}
	from, err := s.getDrive(c)
	if err := cmp.Or(err, c.decode(&in), checkName(in.Name)); err != nil {
		return nil, err
	}
	d := *from.Drive
	if s.drives[key{d.ProjectID, in.Name}] != nil {
		return nil, refuse(http.StatusConflict, "conflict", "The drive '%s' already exists", in.Name)
	}
	d.ID, d.Name, d.ParentDriveID, d.RootDriveID = s.newID("drv"), in.Name, d.ID, cmp.Or(d.RootDriveID, d.ID)
	d.CurrentSessionID, d.CurrentSandboxName = "", ""
	if err := vm.Copy(s.path(d.ParentDriveID), s.path(d.ID)); err != nil {
		return nil, err
	}
	return s.record(d), nil
}

func (s *Server) deleteDrive(c *call) (*reply, error) {
	id, err := c.key("id")
	for name, d := range s.drives {
		if d.ProjectID != id.project || d.ID != id.name {
			continue
		}
		if d.CurrentSessionID != "" {
			return nil, d.attached()
		}
		delete(s.drives, name)
		s.remove(s.path(d.ID))
		return &reply{Drive: d}, nil
	}
	return nil, cmp.Or(err, notFound("drive", id.name))
}

func (d *drive) attached() error {
	return refuse(http.StatusConflict, "conflict", "The drive '%s' is attached to the sandbox '%s'", d.Name, d.CurrentSandboxName)
}

func (s *Server) listDrives(c *call) (*reply, error) {
	project := c.Query.Get("projectId")
	sortBy, prefix, err := c.order("updatedAt")
	if err := cmp.Or(checkProject("projectId", project), err); err != nil {
		return nil, err
	}
	var all []drive
	for _, d := range s.drives {
		if d.ProjectID == project && strings.HasPrefix(d.Name, prefix) {
			all = append(all, *d)
		}
	}
	all, pages, err := page(c, all, func(d drive) string {
		return map[string]string{"createdAt": d.ID, "name": d.Name, "updatedAt": padded(d.UpdatedAt) + d.ID}[sortBy]
	})
	return &reply{Drives: all, Pagination: pages}, err
}

func (s *Server) checkDrives(box *sandbox) error {
	for _, m := range box.Mounts {
		switch d := s.drives[key{box.project, m.Drive}]; {
		case d == nil:
			return notFound("drive", m.Drive)
		case d.Region != box.Region:
			return refuse(http.StatusBadRequest, "drive_region_mismatch", "The drive '%s' is in %s, not in %s", d.Name, d.Region, box.Region)
		case m.Mode == readOnly && !d.formatted:
			return refuse(http.StatusBadRequest, "drive_not_initialized", "The drive '%s' has never been mounted for writing", d.Name)
		case m.Mode != readOnly && d.CurrentSessionID != "":
			return d.attached()
		}
	}
	return nil
}

// attach gives a new session its drives: a reader gets a copy.
func (s *Server) attach(box *sandbox, session string) (drives []vm.Drive, err error) {
	for place, m := range box.Mounts {
		d := s.drives[key{box.project, m.Drive}]
		folder := s.path(d.ID)
		if m.Mode == readOnly {
			folder = filepath.Join(s.path(session), s.newID("view"))
			if err := vm.Copy(s.path(d.ID), folder); err != nil {
				s.detach(session)
				return nil, err
			}
		} else {
			d.CurrentSessionID, d.CurrentSandboxName, d.UpdatedAt, d.formatted = session, box.Name, s.now(), true
		}
		drives = append(drives, vm.Drive{Folder: folder, Path: place, ReadOnly: m.Mode == readOnly})
	}
	return drives, nil
}

func (s *Server) detach(session string) {
	for _, d := range s.drives {
		if d.CurrentSessionID == session {
			d.CurrentSessionID, d.CurrentSandboxName, d.UpdatedAt = "", "", s.now()
		}
	}
}
