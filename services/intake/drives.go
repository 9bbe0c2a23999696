package intake

import (
	"net/http"
	"time"

	"github.com/triplane-run/triplane/internal/drive"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/admit"
)

const maxDriveRequest = 4 * contract.KiB

func (s *Service) driveRoutes() []Route {
	one := JSON[events.Drive]()
	return []Route{
		{Pattern: "POST /v1/drives", Need: Submit, Summary: "Create a drive, or get the same one", Body: JSON[events.DriveRequest](), Answer: one, serve: s.createDrive},
		{Pattern: "GET /v1/drives", Need: Read, Summary: "List the drives", Answer: JSON[[]events.Drive](), serve: s.listDrives},
		{Pattern: "DELETE /v1/drives/{name}", Need: Submit, Summary: "Remove a drive that no job holds; only its creator or an admin may", Answer: one, serve: s.removeDrive},
	}
}

func (s *Service) drives(tenant string) drive.Registry {
	return drive.Registry{Bus: s.bus, Stores: s.Stores, Tenant: tenant}
}

func (s *Service) createDrive(w http.ResponseWriter, r *http.Request) error {
	c := callerOf(r)
	request, err := readJSON[events.DriveRequest](w, r, s.requestLimit(c, maxDriveRequest))
	if err != nil {
		return err
	}
	request, most, err := admit.DriveRequest(c.Tenant, request, s.Config)
	if err != nil {
		return err
	}
	store, allow := "", func(int) error { return nil }
	if most != nil {
		store, allow = most.Stores.Blobs, func(others int) error { return most.JudgeDrive(request, others) }
	}
	d := events.Drive{DriveRequest: request, ID: events.NewID(), CreatedBy: c.Name, CreatedAt: time.Now().UTC()}
	if d, err = s.drives(c.Tenant).Create(r.Context(), d, s.Config.Stores.Record(store, "").Blobs, allow); err != nil {
		return err
	}
	return writeJSON(w, d)
}

func (s *Service) listDrives(w http.ResponseWriter, r *http.Request) error {
	t, err := s.drives(callerOf(r).Tenant).Read(r.Context())
	if err != nil {
		return err
	}
	return writeJSON(w, t.List(time.Now()))
}

func (s *Service) removeDrive(w http.ResponseWriter, r *http.Request) error {
	c := callerOf(r)
	removed, err := s.drives(c.Tenant).Remove(r.Context(), r.PathValue("name"), func(d events.Drive) error {
		if c.Is(d.CreatedBy) || s.permit(c, Admin) == nil {
			return nil
		}
		return events.Refuse(events.Forbidden, "only %s, who created the drive %s, or an admin may remove it", d.CreatedBy, d.Name)
	})
	if err != nil {
		return err
	}
	return writeJSON(w, removed)
}
