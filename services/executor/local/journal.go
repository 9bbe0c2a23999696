//go:build linux && (amd64 || arm64)

package local

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/triplane-run/triplane/services/executor/local/cgroup"
)

// journal is a folder with one file for each box, which lists what the box holds on the host. It is
// never synced, because none of that survives a reboot.
type journal string

// entry is one line of a box's file.
type entry struct {
	Cgroups []string `json:"cgroups,omitempty"`
	Agent   *process `json:"agent,omitempty"`
}

func journalIn(dir string) journal { return journal(filepath.Join(dir, "boxes")) }

func openJournal(dir string) (journal, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return journalIn(dir), os.MkdirAll(string(journalIn(dir)), 0o700)
}

func (j journal) file(id string) string { return filepath.Join(string(j), id) }

func (j journal) record(id string, e entry) error {
	file, err := os.OpenFile(j.file(id), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(e), file.Close())
}

func (j journal) rename(from, to string) error { return unix.Rename(j.file(from), j.file(to)) }

func (j journal) forget(id string) error {
	if err := os.Remove(j.file(id)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (j journal) sweepAll(ctx context.Context, spare func(id string) bool) error {
	boxes, err := os.ReadDir(string(j))
	for _, box := range boxes {
		if !spare(box.Name()) {
			err = errors.Join(err, j.sweep(ctx, box.Name()))
		}
	}
	return err
}

// sweep removes what a box's file lists, and then the file.
func (j journal) sweep(ctx context.Context, id string) error {
	content, err := os.ReadFile(j.file(id))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var held entry
	for line := range bytes.Lines(content) {
		_ = json.Unmarshal(line, &held) // nothing was done on the strength of a torn line
	}
	if held.Agent != nil {
		if err := held.Agent.kill(ctx); err != nil {
			return fmt.Errorf("end the sandbox %s: %w", id, err)
		}
	}
	if err := cgroup.Remove(ctx, held.Cgroups); err != nil {
		return err
	}
	return j.forget(id)
}
