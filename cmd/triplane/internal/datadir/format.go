package datadir

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/triplane-run/triplane/internal/blob"
	"github.com/triplane-run/triplane/pkg/events"
)

const (
	formatFile = "format"
	// format is the version of all that lies in the directory and has none of its own. Archived jobs came with 2: a
	// release that knows only 1 would miss them, and run keyed ones again.
	format = 2
	// barred stands in place of the format while a restore is under way.
	barred = "half restored"
)

// Check refuses a directory that this release must leave alone. It changes nothing, and the directory need not exist.
func (d Dir) Check() error {
	_, err := d.format()
	return err
}

// format returns one that this release reads, or 0 for a directory that has none yet.
func (d Dir) format() (int, error) {
	content, err := os.ReadFile(d.Path(formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if errors.Is(err, fs.ErrPermission) {
		if info, unseen := os.Stat(string(d)); unseen == nil {
			err = cmp.Or(owned(string(d), info), err)
		}
	}
	if err != nil {
		return 0, fmt.Errorf("the data directory: %w", err)
	}
	text := strings.TrimSpace(string(content))
	switch found, err := strconv.Atoi(text); {
	case text == barred:
		return 0, fmt.Errorf("the data directory %s is %s: if no restore is running, delete it and restore again", d, barred)
	case err != nil || found < 1:
		return 0, fmt.Errorf("%s holds %.20q, which is no format of a data directory: name another with --data-dir", d.Path(formatFile), text)
	case found > format:
		return 0, fmt.Errorf("the data directory %s was %w: it has the format %d, and this release reads up to %d: upgrade triplane",
			d, events.ErrNewer, found, format)
	default:
		return found, nil
	}
}

// Upgrade keeps earlier releases out from now on. A server calls it before it stores anything.
func (d Dir) Upgrade() error {
	if found, err := d.format(); err != nil || found == format {
		return err
	}
	return d.mark(strconv.Itoa(format))
}

// Bar keeps every server out until unbar is called, so that none runs on half a restore.
func (d Dir) Bar() (unbar func() error, err error) {
	return func() error { return d.mark(strconv.Itoa(format)) }, d.mark(barred)
}

// mark replaces the format in one step. Several servers may start at once, so each has a draft of its own.
func (d Dir) mark(text string) error {
	draft := formatFile + "." + rand.Text()
	if _, err := blob.Folder(d.Path(Run)).PutNamed(draft, line(text)); err != nil {
		return err
	}
	if err := os.Rename(d.Path(Run, draft), d.Path(formatFile)); err != nil {
		return err
	}
	dir, err := os.Open(string(d))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func line(text string) []byte { return []byte(text + "\n") }
