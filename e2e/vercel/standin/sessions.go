//go:build linux

package standin

import (
	"cmp"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/triplane-run/triplane/e2e/vercel/standin/firewall"
	"github.com/triplane-run/triplane/e2e/vercel/standin/vm"
)

const running = "running"

// session is one boot of a sandbox.
type session struct {
	sessionView
	*guest
	box *sandbox
}

type sessionView struct {
	ID               string          `json:"id"`
	Status           string          `json:"status"`
	Memory           int             `json:"memory"`
	VCPUs            int             `json:"vcpus"`
	Region           string          `json:"region"`
	Timeout          int64           `json:"timeout"`
	Cwd              string          `json:"cwd"`
	NetworkPolicy    firewall.Policy `json:"networkPolicy"`
	SourceSnapshotID string          `json:"sourceSnapshotId,omitempty"`
	RequestedAt      int64           `json:"requestedAt"`
	CreatedAt        int64           `json:"createdAt"`
	StartedAt        int64           `json:"startedAt"`
	UpdatedAt        int64           `json:"updatedAt"`
	// The rest appear after the stop.
	StoppedAt       int64     `json:"stoppedAt,omitempty"`
	SnapshottedAt   int64     `json:"snapshottedAt,omitempty"`
	StopReason      string    `json:"stopReason,omitempty"`
	Duration        *int64    `json:"duration,omitempty"`
	ActiveCPU       *int64    `json:"activeCpuDurationMs,omitempty"`
	NetworkTransfer *transfer `json:"networkTransfer,omitempty"`
}

type transfer struct {
	Ingress int64 `json:"ingress"`
	Egress  int64 `json:"egress"`
}

// boot gives a sandbox a new session. One that has never had a snapshot gets an empty disk.
func (s *Server) boot(box *sandbox) error {
	from := s.usable(box.CurrentSnapshotID)
	region, err := s.place(box, from)
	if err := cmp.Or(err, s.checkDrives(box)); err != nil {
		return err
	}
	if err := s.quotas.vcpus.take(s.now(), box.VCPUs, s.options.Plan.NewVCPUsAMinute, minute); err != nil {
		return err
	}
	id, now := s.newID("sbx"), s.now()
	wall, err := firewall.New(s.Internet, firewall.Identity{Team: Team, Project: box.project, Session: id, Sandbox: box.Name}, box.NetworkPolicy)
	if err := errors.Join(err, os.Mkdir(s.path(id), 0o700)); err != nil {
		return err
	}
	config := vm.Config{Disk: filepath.Join(s.path(id), "disk"), Cwd: box.Cwd, VCPUs: box.VCPUs, MemoryM: box.Memory, Network: wall, Roots: s.Roots()}
	if from == nil {
		err = os.Mkdir(config.Disk, 0o700)
	} else {
		err = vm.Copy(s.path(from.ID), config.Disk)
		from.use(now)
	}
	if err == nil {
		config.Drives, err = s.attach(box, id)
	}
	if err != nil {
		return err
	}
	box.UpdatedAt, box.current = now, &session{
		box: box, guest: &guest{id: id, config: config, env: box.env, wall: wall, over: make(chan struct{})},
		sessionView: sessionView{
			ID: id, Status: running, Memory: box.Memory, VCPUs: box.VCPUs, Region: region, Timeout: box.Timeout, Cwd: box.Cwd,
			NetworkPolicy: box.NetworkPolicy, SourceSnapshotID: box.CurrentSnapshotID, RequestedAt: now, CreatedAt: now, StartedAt: now, UpdatedAt: now,
		},
	}
	s.sessions[id] = box.current
	return nil
}

// place returns the region where a sandbox can boot now.
func (s *Server) place(box *sandbox, from *snapshot) (string, error) {
	var live int
	for _, other := range s.sandboxes {
		if other.current.Status == running {
			live++
		}
	}
	switch {
	case s.closed():
		return "", errStopped
	case from == nil && box.CurrentSnapshotID != "":
		return "", refuse(http.StatusGone, "snapshot_not_found", "The snapshot '%s' has expired or was deleted", box.CurrentSnapshotID)
	case from != nil && from.Region != box.Region && !slices.Contains(box.FailoverRegions, from.Region):
		return "", refuse(http.StatusBadRequest, "snapshot_region_mismatch", "The snapshot is in %s, not in %s", from.Region, box.Region)
	case live >= s.options.Plan.Running:
		return "", refuse(http.StatusTooManyRequests, "rate_limited", "The %s plan runs at most %d sandboxes at once", s.options.Plan.Name, live)
	}
	for _, region := range append([]string{box.Region}, box.FailoverRegions...) {
		if !slices.Contains(s.options.DownRegions, region) {
			return region, nil
		}
	}
	return "", refuse(http.StatusServiceUnavailable, "service_unavailable", "There is no capacity in %s", box.Region)
}

// end halts a VM, and reports whether it was running. Its disk is still there.
func (s *Server) end(v *session, reason string) bool {
	if v.Status != running {
		return false
	}
	cpu, now := v.halt().Milliseconds(), s.now()
	ingress, egress := v.wall.Transfer()
	v.Status, v.StopReason, v.StoppedAt, v.UpdatedAt = "stopped", reason, now, now
	v.Duration, v.ActiveCPU, v.NetworkTransfer = new(now-v.StartedAt), &cpu, &transfer{ingress, egress}
	if reason == "error" {
		v.Status = "failed"
	}
	box := v.box
	box.UpdatedAt = now
	box.TotalCPU, box.TotalDuration = box.TotalCPU+cpu, box.TotalDuration+*v.Duration
	box.TotalIngress, box.TotalEgress = box.TotalIngress+ingress, box.TotalEgress+egress
	s.detach(v.ID)
	return true
}

// stop ends a VM, and returns the snapshot that a persistent sandbox takes unless its VM failed.
func (s *Server) stop(v *session, reason string) (snap *snapshot) {
	if !s.end(v, reason) {
		return nil
	}
	if v.box.Persistent && reason != "error" {
		snap = s.keep(v, "automatic", nil)
	}
	s.remove(s.path(v.ID))
	return snap
}

func (s *Server) stopSession(_ *call, v *session) (*reply, error) {
	snap := s.stop(v, "requested")
	return &reply{Session: new(v.sessionView), Sandbox: v.box.view(), Snapshot: snap}, nil
}

func (s *Server) snapshotSession(c *call, v *session) (*reply, error) {
	var in struct {
		Expiration *int64 `json:"expiration"`
	}
	if len(c.body) > 0 {
		if err := c.decode(&in); err != nil {
			return nil, err
		}
	}
	if in.Expiration != nil && *in.Expiration < 0 {
		return nil, badRequest("Invalid request: `expiration` cannot be negative")
	}
	if !s.end(v, "snapshot") {
		return nil, errStopped
	}
	snap := s.keep(v, "manual", in.Expiration)
	s.remove(s.path(v.ID))
	return &reply{Session: new(v.sessionView), Snapshot: snap}, nil
}

func (s *Server) getSession(_ *call, v *session) (*reply, error) {
	return &reply{Session: new(v.sessionView), Routes: v.box.routes()}, nil
}

func (s *Server) setPolicy(c *call, v *session) (*reply, error) {
	var policy firewall.Policy
	if err := c.decode(&policy); err != nil {
		return nil, err
	}
	if v.Status != running {
		return nil, errStopped
	}
	v.wall.Set(policy)
	v.NetworkPolicy, v.box.NetworkPolicy, v.UpdatedAt = policy, policy, s.now()
	return &reply{Session: new(v.sessionView)}, nil
}

func (s *Server) extend(c *call, v *session) (*reply, error) {
	var in struct {
		Duration int64 `json:"duration"`
	}
	switch err := c.decode(&in); {
	case err != nil:
		return nil, err
	case in.Duration < second:
		return nil, badRequest("Invalid request: `duration` must be at least 1000")
	case v.Status != running:
		return nil, errStopped
	case in.Duration > s.options.Plan.LongestRun.Milliseconds()-v.Timeout:
		return nil, refuse(http.StatusBadRequest, "sandbox_timeout_invalid", "The timeout would pass the plan's %s", s.options.Plan.LongestRun)
	}
	v.Timeout, v.UpdatedAt = v.Timeout+in.Duration, s.now()
	return &reply{Session: new(v.sessionView)}, nil
}

func (s *Server) listSessions(c *call) (*reply, error) {
	project := c.Query.Get("project")
	if err := checkProject("project", project); err != nil {
		return nil, err
	}
	var all []sessionView
	for _, v := range s.sessions {
		if v.box.project == project && (c.Sandbox == "" || c.Sandbox == v.box.Name) {
			all = append(all, v.sessionView)
		}
	}
	all, pages, err := page(c, all, func(v sessionView) string { return v.ID })
	return &reply{Sessions: all, Pagination: pages}, err
}
