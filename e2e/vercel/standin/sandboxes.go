//go:build linux

package standin

import (
	"cmp"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/e2e/vercel/standin/firewall"
)

// sandbox is a lasting record. Its maps and slices are replaced, never changed, so a copy is safe to read.
type sandbox struct {
	sandboxView
	project, id string
	env         map[string]string
	ports       []int
	current     *session
}

type sandboxView struct {
	Name               string            `json:"name"`
	Persistent         bool              `json:"persistent"`
	Status             string            `json:"status"`
	CurrentSessionID   string            `json:"currentSessionId"`
	CurrentSnapshotID  string            `json:"currentSnapshotId,omitempty"`
	CreatedAt          int64             `json:"createdAt"`
	UpdatedAt          int64             `json:"updatedAt"`
	StatusUpdatedAt    int64             `json:"statusUpdatedAt"`
	ExpiresAt          int64             `json:"expiresAt,omitempty"`
	Region             string            `json:"region"`
	FailoverRegions    []string          `json:"failoverRegions,omitzero"`
	VCPUs              int               `json:"vcpus"`
	Memory             int               `json:"memory"`
	Image              string            `json:"image,omitempty"`
	Runtime            string            `json:"runtime,omitempty"`
	Timeout            int64             `json:"timeout"`
	Cwd                string            `json:"cwd"`
	Tags               map[string]string `json:"tags,omitempty"`
	Mounts             map[string]mount  `json:"mounts,omitempty"`
	NetworkPolicy      firewall.Policy   `json:"networkPolicy"`
	NetworkID          string            `json:"networkId,omitempty"`
	SnapshotExpiration *int64            `json:"snapshotExpiration,omitempty"`
	KeepLastSnapshots  *retention        `json:"keepLastSnapshots,omitempty"`
	ExpiryLeadTime     int64             `json:"expiryNotificationLeadTime,omitempty"`
	TotalEgress        int64             `json:"totalEgressBytes,omitempty"`
	TotalIngress       int64             `json:"totalIngressBytes,omitempty"`
	TotalCPU           int64             `json:"totalActiveCpuDurationMs,omitempty"`
	TotalDuration      int64             `json:"totalDurationMs,omitempty"`
}

type route struct {
	URL       string `json:"url"`
	Subdomain string `json:"subdomain"`
	Port      int    `json:"port"`
}

func (box *sandbox) view() *sandboxView {
	view, vm := box.sandboxView, box.current
	view.Status, view.CurrentSessionID, view.StatusUpdatedAt = vm.Status, vm.ID, max(vm.StartedAt, vm.StoppedAt)
	if vm.Status == running {
		view.ExpiresAt = vm.StartedAt + vm.Timeout
	}
	return &view
}

// routes lead nowhere: the stand-in has no way in.
func (box *sandbox) routes() []route {
	routes := []route{}
	for _, port := range box.ports {
		subdomain := strings.ReplaceAll(box.id, "_", "-") + "-" + padded(int64(port))[10:]
		routes = append(routes, route{"https://" + subdomain + ".vercel.invalid", subdomain, port})
	}
	return routes
}

func (box *sandbox) reply() *reply {
	return &reply{Sandbox: box.view(), Session: new(box.current.sessionView), Routes: box.routes()}
}

// origin is what a create and a fork can give beyond settings.
type origin struct {
	settings
	Name  string            `json:"name"`
	Image string            `json:"image"`
	Env   map[string]string `json:"env"`
}

type creation struct {
	origin
	ProjectID   string `json:"projectId"`
	Runtime     string `json:"runtime"`
	Source      source `json:"source"`
	Credentials struct {
		NPM bool `json:"npm"`
	} `json:"credentials"`
}

func (in creation) check(legacy bool) error {
	switch {
	case in.Runtime != "" && (!legacy || in.Image != ""):
		return badRequest("Invalid request: `runtime` belongs to /v2/sandboxes, and excludes `image`")
	case !slices.Contains([]string{"", "node22", "node24", "node26", "python3.13"}, in.Runtime):
		return badRequest("Invalid request: %q is not a runtime", in.Runtime)
	case in.Source.Type == "snapshot" && in.Image+in.Runtime != "":
		return badRequest("Invalid request: a snapshot source excludes `image` and `runtime`")
	}
	return cmp.Or(checkProject("projectId", in.ProjectID), in.Source.check())
}

func (s *Server) create(c *call) (*reply, error) {
	var in creation
	if err := c.decode(&in); err != nil {
		return nil, err
	}
	if err := in.check(c.Path == "/v2/sandboxes"); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	base, err := s.defaults(in)
	if err != nil {
		return nil, err
	}
	box, err := s.found(base, in.origin)
	if err != nil {
		return nil, err
	}
	if in.Source.URL != "" {
		vm := box.current
		s.mu.Unlock()
		err = in.Source.fetch(vm.guest)
		s.mu.Lock()
		if vm.wall.Set(vm.NetworkPolicy); err != nil {
			s.forget(box)
			return nil, err
		}
	}
	return box.reply(), nil
}

// defaults are Vercel's: kept, billed and open to the internet.
func (s *Server) defaults(in creation) (base sandbox, err error) {
	base = sandbox{project: in.ProjectID, sandboxView: sandboxView{
		Persistent: true, NetworkPolicy: firewall.Open, Timeout: 5 * minute, VCPUs: 2, Memory: 2 * memoryPerVCPU, Cwd: "/vercel",
		Region: s.options.Region, Runtime: in.Runtime, CurrentSnapshotID: in.Source.SnapshotID,
		FailoverRegions: slices.DeleteFunc(slices.Clone(s.options.Failover), func(r string) bool { return in.Region != nil && r == *in.Region }),
	}}
	switch snap := s.snapshots[in.Source.SnapshotID]; {
	case in.Runtime != "":
		base.Cwd = "/vercel/sandbox"
	case in.Source.Type != "snapshot":
		base.Image, err = s.pin("vercel/sandbox/universal")
	case snap == nil || snap.of.project != in.ProjectID:
		err = notFound("snapshot", in.Source.SnapshotID)
	default:
		base.Image, base.Runtime, base.Cwd = snap.image, snap.runtime, snap.cwd
	}
	return base, err
}

// found records a new sandbox, and boots it.
func (s *Server) found(base sandbox, in origin) (*sandbox, error) {
	box, err := in.apply(base, s.options.Plan)
	if err == nil && in.Image != "" {
		box.Image, err = s.pin(in.Image)
	}
	box.id, box.CreatedAt = s.newID("sb"), s.now()
	box.Name = cmp.Or(in.Name, box.id)
	if in.Env != nil {
		box.env = in.Env
	}
	if err := cmp.Or(err, checkName(box.Name)); err != nil {
		return nil, err
	}
	if s.sandboxes[key{box.project, box.Name}] != nil {
		return nil, badRequest("A sandbox with the name '%s' already exists for this project", box.Name)
	}
	if err := s.boot(&box); err != nil {
		return nil, err
	}
	s.sandboxes[key{box.project, box.Name}] = &box
	return &box, nil
}

// fork starts from the source's last snapshot, and so sees nothing that its VM has done since.
func (s *Server) fork(c *call, from *sandbox) (*reply, error) {
	var in origin
	if err := c.decode(&in); err != nil {
		return nil, err
	}
	base := *from
	base.Mounts, base.TotalEgress, base.TotalIngress, base.TotalCPU, base.TotalDuration = nil, 0, 0, 0, 0
	box, err := s.found(base, in)
	if err != nil {
		return nil, err
	}
	return box.reply(), nil
}

func (s *Server) get(c *call, box *sandbox) (*reply, error) {
	resumed := c.Query.Get("resume") == "true" && box.current.Status != running
	if resumed {
		if err := s.boot(box); err != nil {
			return nil, err
		}
	}
	answer := box.reply()
	answer.Resumed = &resumed
	return answer, nil
}

// update leaves a running VM as it is.
func (s *Server) update(c *call, box *sandbox) (*reply, error) {
	var in struct {
		settings
		CurrentSnapshotID string `json:"currentSnapshotId"`
	}
	if err := c.decode(&in); err != nil {
		return nil, err
	}
	next, err := in.apply(*box, s.options.Plan)
	if err != nil {
		return nil, err
	}
	if id := in.CurrentSnapshotID; id != "" && s.usable(id) == nil {
		return nil, notFound("snapshot", id)
	}
	next.CurrentSnapshotID, next.UpdatedAt = cmp.Or(in.CurrentSnapshotID, box.CurrentSnapshotID), s.now()
	*box = next
	return &reply{Sandbox: box.view(), Routes: box.routes()}, nil
}

// delete stops the VM first, so a persistent sandbox leaves one more snapshot.
func (s *Server) delete(c *call, box *sandbox) (*reply, error) {
	if err := s.quotas.deletes.take(s.now(), 1, s.options.Plan.DeletesASecond, second); err != nil {
		return nil, err
	}
	s.stop(box.current, "requested")
	s.forget(box)
	if c.Query.Get("deleteOrphanSnapshots") == "true" {
		for _, snap := range s.snapshotsOf(box) {
			if !s.inUse(snap) {
				s.discard(snap)
			}
		}
	}
	return &reply{Sandbox: box.view()}, nil
}

func (s *Server) forget(box *sandbox) {
	s.end(box.current, "error")
	s.remove(s.path(box.current.ID))
	for id, vm := range s.sessions {
		if vm.box == box {
			delete(s.sessions, id)
		}
	}
	if name := (key{box.project, box.Name}); s.sandboxes[name] == box {
		delete(s.sandboxes, name)
	}
}

func (s *Server) list(c *call) (*reply, error) {
	project, status, tags := c.Query.Get("project"), c.Query.Get("status"), c.Query["tags"]
	sortBy, prefix, err := c.order("statusUpdatedAt")
	if err := cmp.Or(checkProject("project", project), err); err != nil {
		return nil, err
	}
	tag, value, tagged := strings.Cut(c.Query.Get("tags"), ":")
	if len(tags) > 1 || len(tags) == 1 && !tagged {
		return nil, badRequest("Invalid request: `tags` takes one key:value")
	}
	var all []sandboxView
	keys := map[string]string{}
	for _, box := range s.sandboxes {
		view := box.view()
		got, has := box.Tags[tag]
		if box.project == project && strings.HasPrefix(box.Name, prefix) && (status == "" || status == view.Status) && (!tagged || has && got == value) {
			all = append(all, *view)
			keys[box.Name] = map[string]string{"createdAt": box.id, "name": box.Name, "statusUpdatedAt": padded(view.StatusUpdatedAt) + box.id}[sortBy]
		}
	}
	all, pages, err := page(c, all, func(box sandboxView) string { return keys[box.Name] })
	return &reply{Sandboxes: all, Pagination: pages}, err
}
