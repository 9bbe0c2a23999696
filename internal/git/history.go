package git

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Truncate hides all but depth commits of a commit's history, as a shallow clone has it. At 0 it
// hides nothing.
func (r Repo) Truncate(ctx context.Context, commit string, depth int) error {
	if depth == 0 {
		return nil
	}
	if depth == 1 {
		return r.MarkShallow([]string{commit})
	}
	out, err := r.Output(ctx, "rev-list", "--parents", commit)
	if err != nil {
		return err
	}
	parents := map[string][]string{}
	for line := range strings.Lines(out) {
		ids := strings.Fields(line)
		parents[ids[0]] = ids[1:]
	}
	return r.MarkShallow(generation(parents, commit, depth))
}

// generation returns the commits whose shortest line of descent to tip is depth commits long.
func generation(parents map[string][]string, tip string, depth int) []string {
	current, seen := []string{tip}, map[string]bool{tip: true}
	for ; depth > 1 && len(current) > 0; depth-- {
		var older []string
		for _, commit := range current {
			for _, parent := range parents[commit] {
				if !seen[parent] {
					seen[parent], older = true, append(older, parent)
				}
			}
		}
		current = older
	}
	return current
}

// MarkShallow makes git treat the commits as having no parents.
func (r Repo) MarkShallow(commits []string) error {
	if len(commits) == 0 {
		return nil
	}
	file := filepath.Join(r.Dir, "shallow")
	marked, err := ReadShallow(file)
	if err != nil {
		return err
	}
	marked = append(marked, commits...)
	slices.Sort(marked)
	return os.WriteFile(file, []byte(lines(slices.Compact(marked))), 0o600)
}

// ReadShallow returns the commits in a repository's shallow file, which need not exist.
func ReadShallow(file string) ([]string, error) {
	content, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return strings.Fields(string(content)), err
}

// Pack writes a pack of a commit and its history. Its bytes depend on the objects alone, not on how
// they are stored. Deltas take time to find, and repay it only where there is history.
func (r Repo) Pack(ctx context.Context, w io.Writer, commit string, deltas bool) error {
	args := []string{"pack-objects", "--quiet", "--revs", "--stdout", "--threads=1", "--no-reuse-object", "--delta-base-offset"}
	if !deltas {
		args = append(args, "--window=0")
	}
	return r.Stream(ctx, Command{Args: args, Stdin: strings.NewReader(commit + "\n")}, func(out *bufio.Reader) error {
		_, err := io.Copy(w, out)
		return err
	})
}

// Unpack stores a pack, which may be hostile, in an empty repository, and ends history where the pack
// does. It returns the checkout of head that the pack holds, or else a clean one on no branch.
func (r Repo) Unpack(ctx context.Context, pack io.Reader, head string) (Checkout, error) {
	if _, err := r.Run(ctx, Command{Args: []string{"index-pack", "--stdin"}, Stdin: pack}); err != nil {
		return Checkout{}, err
	}
	commits, err := r.allCommits(ctx, maxHistory)
	if err != nil {
		return Checkout{}, err
	}
	if _, ok := commits[head]; !ok {
		return Checkout{}, fmt.Errorf("the commit %s is %w: the pack does not hold it", head, ErrUnavailable)
	}
	checkout := Checkout{Head: head, Index: head}
	var shallow []string
	for _, id := range slices.Sorted(maps.Keys(commits)) {
		commit := commits[id]
		if slices.ContainsFunc(commit.parents, func(parent string) bool { return commits[parent] == nil }) {
			shallow = append(shallow, id)
		}
		if commit.isCheckout && slices.Equal(commit.parents, []string{head}) {
			checkout.Index, checkout.Branch = id, commit.branch
		}
	}
	return checkout, r.MarkShallow(shallow)
}

// maxHistory bounds the memory that a pack's commits take.
const maxHistory = 10_000_000

// allCommits refuses a repository whose commits, and their links to their parents, are more than most.
func (r Repo) allCommits(ctx context.Context, most int) (map[string]*commit, error) {
	room := most
	take := func(n int) error {
		if room -= n; room < 0 {
			return fmt.Errorf("a history of more than %d commits and parents is %w; give the source a depth", most, ErrUnsupported)
		}
		return nil
	}
	var ids []string
	list := Command{Args: []string{"cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objecttype) %(objectname)"}}
	err := r.Stream(ctx, list, func(out *bufio.Reader) error {
		objects := bufio.NewScanner(out)
		for objects.Scan() {
			if id, ok := strings.CutPrefix(objects.Text(), "commit "); ok {
				if err := take(1); err != nil {
					return err
				}
				ids = append(ids, id)
			}
		}
		return objects.Err()
	})
	if err != nil {
		return nil, err
	}
	commits := map[string]*commit{}
	return commits, r.ReadObjects(ctx, "commit", ids, func(i int, _ int64, content io.Reader) error {
		start, err := io.ReadAll(io.LimitReader(content, 8<<10))
		commits[ids[i]] = parseCommit(string(start))
		return cmp.Or(err, take(len(commits[ids[i]].parents)))
	})
}
