package vercel

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/triplane-run/triplane/internal/vercelapi"
)

// journal is a folder with a file for each sandbox that may exist, under the sandbox's name.
type journal string

// entry tells a sandbox from anybody else's of that name.
type entry struct {
	Project string            `json:"project"`
	Tags    map[string]string `json:"tags,omitempty"`
}

func journalIn(dir string) journal { return journal(filepath.Join(dir, "vercel")) }

func (j journal) file(name string) string { return filepath.Join(string(j), name) }

// record syncs, since a sandbox outlives this machine's reboot.
func (j journal) record(name string, e entry) error {
	if err := os.MkdirAll(string(j), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(j.file(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(e), file.Sync(), file.Close()); err != nil {
		return err
	}
	dir, err := os.Open(string(j))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (j journal) forget(name string) error {
	if err := os.Remove(j.file(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (j journal) list() ([]os.DirEntry, error) {
	files, err := os.ReadDir(string(j))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return files, err
}

// Sweep implements [sandbox.Driver].
func (d *Driver) Sweep(ctx context.Context) error {
	// Another sweep's sandboxes would pass for open ones.
	d.sweeping.Lock()
	defer d.sweeping.Unlock()
	files, err := d.journal.list()
	for _, file := range files {
		if name := file.Name(); d.hold(name) {
			err = errors.Join(err, d.sweep(ctx, name))
			d.letGo(name)
		}
	}
	return err
}

func (d *Driver) sweep(ctx context.Context, name string) error {
	content, err := os.ReadFile(d.journal.file(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var e entry
	if json.Unmarshal(content, &e) != nil {
		return d.journal.forget(name) // nothing was done on the strength of a torn entry
	}
	if e.Project != d.project() {
		return fmt.Errorf("the Vercel sandbox %s is in the project %s, which the pool no longer uses: delete it there, and then %s", name, e.Project, d.journal.file(name))
	}
	return d.remove(ctx, name, e)
}

// remove deletes a sandbox with its snapshots, if it is the one that the entry means.
func (d *Driver) remove(ctx context.Context, name string, e entry) error {
	found, err := d.options.Client.Get(ctx, name)
	if err == nil && maps.Equal(found.Sandbox.Tags, e.Tags) {
		err = d.options.Client.Purge(ctx, found.Sandbox)
	}
	if err != nil && !errors.Is(err, vercelapi.ErrNotFound) {
		return fmt.Errorf("delete the Vercel sandbox %s: %w", name, err)
	}
	return d.journal.forget(name)
}
