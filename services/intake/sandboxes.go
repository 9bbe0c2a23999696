package intake

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/triplane-run/triplane/internal/job"
	"github.com/triplane-run/triplane/internal/kept"
	"github.com/triplane-run/triplane/internal/strictyaml"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
	"github.com/triplane-run/triplane/services/intake/auth"
)

func (s *Service) sandboxRoutes() []Route {
	return []Route{
		{
			Pattern: "POST /v1/sandboxes", Need: Submit, Summary: "Submit an open job, or get the one that is open in its persistent sandbox",
			Body: JSON[contract.Job](), Answer: theStatus, serve: s.openSandbox,
		},
		{Pattern: "GET /v1/sandboxes", Need: Read, Summary: "List the persistent sandboxes, by key", Answer: JSON[[]events.Sandbox](), serve: s.listSandboxes},
		{Pattern: "GET /v1/sandboxes/{key}", Need: Read, Summary: "Get a persistent sandbox", Answer: JSON[events.Sandbox](), serve: s.getSandbox},
		{
			Pattern: "DELETE /v1/sandboxes/{key}", Need: Submit, Summary: "Remove a persistent sandbox and its snapshots, as its owner or an admin",
			Answer: JSON[events.Sandbox](), serve: s.removeSandbox,
		},
		{
			Pattern: "GET /v1/snapshots", Need: Read, Summary: "List the snapshots, newest first", Answer: JSON[[]events.Snapshot](), serve: s.listSnapshots,
			Query: map[string]Parameter{"sandbox": takes[string]("Only those of the sandbox with this key")},
		},
		{
			Pattern: "DELETE /v1/snapshots/{snapshot}", Need: Submit, Summary: "Remove a snapshot, as its owner, its sandbox's or an admin",
			Answer: JSON[events.Snapshot](), serve: s.removeSnapshot,
		},
	}
}

func (s *Service) holderOf(ctx context.Context, tenant string, record kept.Sandbox) (string, error) {
	return kept.Loader(func(ctx context.Context, ref events.Ref) (job.Job, error) {
		head, err := s.logs.Load(ctx, ref)
		return head.Job, err
	}).Holds(ctx, tenant, record)
}

// describeSandbox returns nil for a record that stands for no sandbox: one that was removed, or never came to be.
func (s *Service) describeSandbox(ctx context.Context, tenant string, record kept.Sandbox) (*events.Sandbox, error) {
	holder, err := s.holderOf(ctx, tenant, record)
	if err != nil || holder == "" && record.Head == "" {
		return nil, err
	}
	return new(record.Describe(holder, time.Now())), nil
}

func noSandbox(key string) error {
	return events.Refuse(events.NotFound, "there is no persistent sandbox %s: `triplane sandbox ls` lists them", strictyaml.Quote(key))
}

func (s *Service) listSandboxes(w http.ResponseWriter, r *http.Request) error {
	ctx, tenant := r.Context(), callerOf(r).Tenant
	records, err := kept.Sandboxes(s.bus, tenant).All(ctx)
	if err != nil {
		return err
	}
	list := []events.Sandbox{}
	for _, record := range records {
		if sandbox, err := s.describeSandbox(ctx, tenant, record); err != nil {
			return err
		} else if sandbox != nil {
			list = append(list, *sandbox)
		}
	}
	slices.SortFunc(list, func(a, b events.Sandbox) int { return cmp.Compare(a.Key, b.Key) })
	return writeJSON(w, list)
}

func (s *Service) getSandbox(w http.ResponseWriter, r *http.Request) error {
	ctx, tenant, key := r.Context(), callerOf(r).Tenant, r.PathValue("key")
	record, _, err := kept.Sandboxes(s.bus, tenant).Get(ctx, key)
	if err != nil {
		return err
	}
	sandbox, err := s.describeSandbox(ctx, tenant, record)
	if sandbox == nil {
		return cmp.Or(err, noSandbox(key))
	}
	return writeJSON(w, sandbox)
}

// removeSandbox empties the record. Cleanup drops it, and the files.
func (s *Service) removeSandbox(w http.ResponseWriter, r *http.Request) error {
	ctx, c, key := r.Context(), callerOf(r), r.PathValue("key")
	var removed *events.Sandbox
	_, err := kept.Sandboxes(s.bus, c.Tenant).Update(ctx, key, func(record *kept.Sandbox, _ bool) (err error) {
		switch removed, err = s.describeSandbox(ctx, c.Tenant, *record); {
		case removed == nil:
			return cmp.Or(err, noSandbox(key))
		case removed.Job != "":
			return events.Refuse(events.Conflict, "the job %s has the sandbox %s: close or cancel it first", removed.Job, key)
		}
		owner := record.Owner
		*record = kept.Sandbox{Key: key}
		return s.mayRemove(c, "the sandbox "+key, owner)
	})
	if err != nil {
		return err
	}
	s.bus.Log.Info().Str("by", c.Name).Str("tenant", c.Tenant).Msg("removed the sandbox " + key)
	return writeJSON(w, removed)
}

func (s *Service) mayRemove(c auth.Caller, what string, owners ...string) error {
	if slices.Contains(owners, c.Name) || s.permit(c, Admin) == nil {
		return nil
	}
	return events.Refuse(events.Forbidden, "%s belongs to %s, and only its owner or an admin may remove it", what, owners[0])
}

func (s *Service) listSnapshots(w http.ResponseWriter, r *http.Request) error {
	records, err := kept.Sandboxes(s.bus, callerOf(r).Tenant).All(r.Context())
	if err != nil {
		return err
	}
	key, list := r.URL.Query().Get("sandbox"), []events.Snapshot{}
	for _, record := range records {
		for _, snapshot := range record.Live(time.Now()) {
			if key == "" || key == record.Key {
				list = append(list, snapshot.Snapshot)
			}
		}
	}
	slices.SortFunc(list, func(a, b events.Snapshot) int {
		return cmp.Or(b.CreatedAt.Compare(a.CreatedAt), cmp.Compare(a.ID, b.ID))
	})
	return writeJSON(w, list)
}

// removeSnapshot disturbs no job that started from it, since each has its own copy of the files.
func (s *Service) removeSnapshot(w http.ResponseWriter, r *http.Request) error {
	ctx, c, id := r.Context(), callerOf(r), r.PathValue("snapshot")
	missing := events.Refuse(events.NotFound, "there is no snapshot %s: `triplane snapshot ls` lists them", strictyaml.Quote(id))
	found, err := kept.FindSnapshot(ctx, s.bus, c.Tenant, id)
	if found == nil {
		return cmp.Or[error](err, missing)
	}
	_, err = kept.Sandboxes(s.bus, c.Tenant).Update(ctx, found.Sandbox, func(record *kept.Sandbox, _ bool) error {
		if record.Find(id) == nil {
			return missing
		}
		record.Snapshots = slices.DeleteFunc(record.Snapshots, func(one kept.Snapshot) bool { return one.ID == id })
		return s.mayRemove(c, "the snapshot "+id, found.Owner, record.Owner)
	})
	if err != nil {
		return err
	}
	s.bus.Log.Info().Str("by", c.Name).Str("tenant", c.Tenant).Msg("removed the snapshot " + id)
	return writeJSON(w, found.Snapshot)
}
