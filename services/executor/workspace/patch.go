package workspace

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

func patchTooLarge(limit int64) error {
	return fail(DiffTooLarge, "the patch is over the limit of %s; have .gitignore name what is generated, or raise limits.diff_size", contract.Size(limit))
}

// writePatch writes the patch from the branch before to the branch after, and lists its files. One
// run of git gives both, so they cannot disagree.
func writePatch(ctx context.Context, repo git.Repo, w io.Writer, limit int64, renames bool) (changes []events.Change, err error) {
	detection := "--no-renames"
	if renames {
		detection = "--find-renames"
	}
	diff := git.Command{Args: []string{
		"diff-tree", "-r", "-z", detection, "--raw", "--numstat", "--patch", "--binary", "--full-index",
		"refs/heads/before", "refs/heads/after",
	}}
	err = repo.Stream(ctx, diff, func(out *bufio.Reader) error {
		if changes, err = readChanges(out); err != nil {
			return fmt.Errorf("read git's list of changes: %w", err)
		}
		return copyPatch(w, out, limit)
	})
	if err != nil {
		return nil, err
	}
	return changes, nil
}

func copyPatch(w io.Writer, patch *bufio.Reader, limit int64) error {
	out := bufio.NewWriterSize(w, 64<<10)
	for room, startOfLine := limit, true; ; {
		piece, err := patch.ReadSlice('\n')
		switch {
		case errors.Is(err, io.EOF):
			return out.Flush()
		case err != nil && !errors.Is(err, bufio.ErrBufferFull):
			return err
		case startOfLine && bytes.HasPrefix(piece, []byte(headerStart)):
			piece = []byte(quoteHeader(string(piece)))
		}
		startOfLine = err == nil
		if room -= int64(len(piece)); room < 0 {
			return patchTooLarge(limit)
		}
		if _, err := out.Write(piece); err != nil {
			return err
		}
	}
}

const headerStart = "diff --git "

// quoteHeader quotes a path in which a folder's name ends in a space. Git writes it bare, and then
// cannot tell where it ends.
func quoteHeader(line string) string {
	names := strings.TrimSuffix(strings.TrimPrefix(line, headerStart), "\n")
	name := names[len("a/") : len(names)/2]
	if names != "a/"+name+" b/"+name || !strings.Contains(name, " /") {
		return line
	}
	return fmt.Sprintf("%s\"a/%s\" \"b/%[2]s\"\n", headerStart, name)
}

// readChanges reads what comes before the patch: a raw record for each file, then each one's line
// counts in the same order, then an empty record.
func readChanges(out *bufio.Reader) (changes []events.Change, err error) {
	next := func() (record string) {
		if err == nil {
			record, err = git.ReadRecord(out)
		}
		return record
	}
	record := next()
	for ; strings.HasPrefix(record, ":"); record = next() {
		var oldMode, newMode, oldID, newID, status string
		if _, err := fmt.Sscan(record, &oldMode, &newMode, &oldID, &newID, &status); err != nil {
			return nil, err
		}
		change := events.Change{Path: next(), Kind: "modified", Symlink: git.Mode(newMode) == git.Symlink}
		switch status[0] {
		case 'A':
			change.Kind = "added"
		case 'D':
			change.Kind = "deleted"
		case 'R':
			change.Kind, change.From, change.Path = "renamed", change.Path, next()
		}
		changes = append(changes, change)
	}
	for i := range changes {
		change := &changes[i]
		added, rest, _ := strings.Cut(record, "\t")
		removed, _, _ := strings.Cut(rest, "\t")
		change.Binary = added == "-"
		change.Added, _ = strconv.Atoi(added)
		change.Removed, _ = strconv.Atoi(removed)
		if change.From != "" { // the two names follow as records of their own
			next()
			next()
		}
		record = next()
	}
	if err == nil && record != "" {
		err = fmt.Errorf("the record %q was not expected", record)
	}
	return changes, err
}
