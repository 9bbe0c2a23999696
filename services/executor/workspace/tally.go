package workspace

import (
	"fmt"

	"github.com/triplane-run/triplane/pkg/contract"
)

// These bound the memory that one list of layers, or one source, can make the executor use.
const (
	maxEntries = 2_000_000
	maxNames   = 256 * contract.MiB
)

var errTooManyEntries = fmt.Errorf("the workspace has more than %d files and folders, or their paths come to more than %s", maxEntries, maxNames)

// tally counts entries that are held in memory, and the bytes of their paths and their links' targets.
type tally struct {
	entries int
	names   contract.Size
}

func (t *tally) add(names ...string) {
	t.entries++
	for _, name := range names {
		t.names += contract.Size(len(name))
	}
}

func (t *tally) check() error {
	if t.entries > maxEntries || t.names > maxNames {
		return errTooManyEntries
	}
	return nil
}
