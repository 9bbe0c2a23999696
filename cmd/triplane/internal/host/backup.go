package host

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/triplane-run/triplane/cmd/triplane/internal/backup"
	"github.com/triplane-run/triplane/cmd/triplane/internal/datadir"
	"github.com/triplane-run/triplane/cmd/triplane/internal/local"
	"github.com/triplane-run/triplane/internal/bus"
	"github.com/triplane-run/triplane/internal/joblog/archive"
	"github.com/triplane-run/triplane/internal/stores"
	"github.com/triplane-run/triplane/internal/work"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

// Backup writes a backup into a folder.
func (h *Host) Backup(ctx context.Context, dir string) (backup.Summary, error) {
	if err := h.Data.Check(); err != nil {
		return backup.Summary{}, err
	}
	b, err := h.Operator(ctx)
	if err != nil {
		return backup.Summary{}, err
	}
	defer b.Close()
	// An embedded NATS lies in the data directory, which is then the right one.
	if h.Config.NATS.URL != "" {
		if err := h.checkDataDir(ctx, b); err != nil {
			return backup.Summary{}, err
		}
	}
	return backup.Make(ctx, b, h.Data, dir)
}

// serveBackup makes one for the directory's owner, since no other process may be able to reach this one's NATS.
func (h *Host) serveBackup(w http.ResponseWriter, r *http.Request) {
	var answer local.BackupAnswer
	var err error
	if dir := r.URL.Query().Get("dir"); filepath.IsAbs(dir) {
		answer.Summary, err = h.Backup(r.Context(), dir)
	} else {
		err = events.Refuse(events.Invalid, "dir must be an absolute path")
	}
	if answer.Refusal, _ = errors.AsType[*events.Error](err); err != nil {
		answer.Problem = err.Error()
	}
	_ = json.NewEncoder(w).Encode(answer) // fails only if the caller has gone
}

// Restore fills an empty deployment from a backup.
func (h *Host) Restore(ctx context.Context, from *backup.Backup) error {
	unbar := func() error { return nil }
	err := h.alone(ctx, func(b *bus.Bus) (err error) {
		if err := backup.CheckEmpty(ctx, b, h.Data); err != nil {
			return err
		}
		if unbar, err = h.Data.Bar(); err != nil {
			return err
		}
		err = from.Restore(ctx, b, h.Data, max(h.plan().Replicas, 1))
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), backup.Aftermath)
		defer cancel()
		return errors.Join(err, b.Provision(ctx, h.plan()))
	})
	return errors.Join(err, unbar())
}

// Reindexed is what came of Reindex.
type Reindexed struct {
	Batches int      `json:"batches"`
	Missing []string `json:"missing,omitempty"`
}

// Reindex makes the archive's index from the stores, in a deployment that has no jobs.
func (h *Host) Reindex(ctx context.Context, allowMissing bool) (done Reindexed, err error) {
	err = h.alone(ctx, func(b *bus.Bus) error {
		switch jobs, err := b.Count(ctx, bus.Statuses); {
		case err != nil:
			return err
		case jobs > 0:
			return events.Refuse(events.Conflict, "the deployment is not empty, since NATS has jobs: the index is made again only for a NATS that was lost")
		}
		files, err := h.stores("cleanup", b)
		if err != nil {
			return err
		}
		a := archive.New(b, files)
		surveys, err := survey(a, files)
		if err != nil {
			return err
		}
		for _, s := range surveys {
			done.Missing = append(done.Missing, s.Missing...)
		}
		if len(done.Missing) > 0 && !allowMissing {
			return events.Refuse(events.Invalid, "the archive lacks %s: check the config's stores.blobs and --data-dir or, if that is lost for good, give --allow-missing",
				strings.Join(done.Missing, ", and "))
		}
		for _, s := range surveys {
			last, err := a.Rebuild(ctx, s)
			if err != nil {
				return err
			}
			// New jobs must come after the archived ones in every list.
			if err := b.SkipTo(ctx, bus.Statuses, last.Through); err != nil {
				return err
			}
			done.Batches += last.Number
		}
		return nil
	})
	return done, err
}

// survey takes the tenants from the stores, so that one which the config lacks just now is not forgotten.
func survey(a *archive.Archive, files *stores.Set) (surveys []archive.Survey, err error) {
	var tenants []string
	for _, name := range files.BlobNames() {
		some, err := files.Blobs(name).Tenants()
		if err != nil {
			return nil, err
		}
		tenants = append(tenants, some...)
	}
	slices.Sort(tenants)
	for _, tenant := range slices.Compact(tenants) {
		s, err := a.Survey(tenant)
		if err != nil {
			return nil, err
		}
		surveys = append(surveys, s)
	}
	return surveys, nil
}

// alone gives do the deployment's NATS while no service runs: the one at nats.url, or else the data directory's own.
func (h *Host) alone(ctx context.Context, do func(*bus.Bus) error) (err error) {
	if err := h.Data.Prepare(); err != nil {
		return err
	}
	defer func() {
		if err == nil {
			err = backup.Sync(h.Data)
		}
	}()
	if h.Config.NATS.URL == "" {
		if h.Data.Held(datadir.Resident) || h.Data.Held(datadir.Store) && !local.Yield(ctx, h.Data, false) {
			return events.Refuse(events.Conflict, "a server is running on the data directory %s: stop it, or use another --data-dir", h.Data)
		}
		// One sync at the end does for all that is restored.
		h.Config.NATS.SyncInterval = contract.Duration(time.Hour)
		_, stop, err := h.startNATS(ctx)
		if err != nil {
			return err
		}
		defer stop()
	}
	b, err := h.Operator(ctx)
	if err != nil {
		return err
	}
	defer b.Close()
	for _, service := range Services {
		if err := checkStopped(ctx, b, service); err != nil {
			return err
		}
	}
	return do(b)
}

// checkStopped takes only the server's word that no process of a service listens. Silence is no sign of that: the
// process may be busy, and under accounts most have no right to answer the provisioner.
func checkStopped(ctx context.Context, b *bus.Bus, service string) error {
	// A cluster takes a moment to forget one that has just stopped.
	const tries = 6
	for range tries {
		call, cancel := context.WithTimeout(ctx, time.Second)
		_, err := bus.Call[struct{}](call, b, work.AliveSubject(service), struct{}{})
		cancel()
		if err == nil {
			break
		}
		if errors.Is(err, nats.ErrNoResponders) {
			return nil
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
	return events.Refuse(events.Conflict, "the deployment's %s is running: stop every service but NATS", service)
}
