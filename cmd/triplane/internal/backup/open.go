package backup

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/triplane-run/triplane/pkg/events"
)

// Backup is one whose checksums hold.
type Backup struct {
	manifest
	files *folder
}

// Open verifies the backup in a folder.
func Open(dir string) (*Backup, error) {
	f := &folder{dir: dir}
	// A later format may keep its checksums otherwise, and is not to pass for damage.
	m, unreadable := readManifest(f.path(manifestFile))
	if errors.Is(unreadable, events.ErrNewer) {
		return nil, events.Refuse(events.Invalid, "the backup in %s was %v", dir, unreadable)
	}
	sums, err := openRegular(f.path(sumsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, events.Refuse(events.Invalid, "%s has no %s, so it is no backup, or one that was never finished", dir, sumsFile)
	}
	if err == nil {
		defer sums.Close()
		f.sums, err = readSums(sums, f.check)
	}
	k := &Backup{m, f}
	if err == nil && unreadable != nil {
		err = fmt.Errorf("%s: %w", manifestFile, unreadable)
	}
	if err == nil {
		err = k.checkListed()
	}
	if _, unread := errors.AsType[*fs.PathError](err); unread && !errors.Is(err, fs.ErrNotExist) {
		return nil, err // such as a lack of rights, which says nothing of the backup
	}
	if err != nil {
		return nil, events.Refuse(events.Invalid, "the backup in %s is damaged, and nothing was restored: %v", dir, err)
	}
	return k, nil
}

// checkListed finds a list of checksums that was cut short: the snapshots are its last lines.
func (k *Backup) checkListed() error {
	names := []string{manifestFile}
	for stream := range k.Streams {
		names = append(names, snapshotFile(stream))
	}
	for _, name := range names {
		if k.files.sums[name] == "" {
			return fmt.Errorf("%s lacks %s", sumsFile, name)
		}
	}
	return nil
}

// Summary describes it.
func (k *Backup) Summary() Summary { return summarize(k.manifest, k.files) }
