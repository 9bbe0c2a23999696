package git

import (
	"context"
	"fmt"
	"strings"
)

// Checkout is what `git status` knows besides the files. It travels in a pack as a stash would: as a
// commit on top of Head, whose tree is the index and whose message names the branch.
type Checkout struct {
	Head string
	// Index is a commit whose tree is what is staged.
	Index string
	// Branch is empty if HEAD is detached.
	Branch string
}

const checkoutMessage = "Triplane checkout of branch: "

// RecordCheckout makes the commit that stands for a checkout, and returns its id. The index is given
// as `git ls-files --stage -z` prints it. Of a file in conflict, the branch's own side is kept.
func (r Repo) RecordCheckout(ctx context.Context, head, branch, index string) (string, error) {
	var staged strings.Builder
	for _, record := range Records(index) {
		about, path, _ := strings.Cut(record, "\t")
		if fields := strings.Fields(about); fields[2] == "0" || fields[2] == "2" {
			fmt.Fprintf(&staged, "%s %s\t%s\x00", fields[0], fields[1], path)
		}
	}
	update := Command{Args: []string{"update-index", "-z", "--index-info"}, Stdin: strings.NewReader(staged.String())}
	if _, err := r.Run(ctx, update); err != nil {
		return "", err
	}
	tree, err := r.Output(ctx, "write-tree")
	if err != nil {
		return "", err
	}
	object := fmt.Sprintf("tree %s\nparent %s\nauthor %s\ncommitter %[3]s\n\n%s%s\n", tree, head, identity, checkoutMessage, branch)
	return r.Run(ctx, Command{Args: []string{"hash-object", "-w", "-t", "commit", "--stdin"}, Stdin: strings.NewReader(object)})
}

// commit is as much of a commit object as Unpack needs.
type commit struct {
	parents    []string
	isCheckout bool
	branch     string
}

func parseCommit(object string) *commit {
	var c commit
	headers, message, _ := strings.Cut(object, "\n\n")
	for line := range strings.SplitSeq(headers, "\n") {
		if parent, ok := strings.CutPrefix(line, "parent "); ok && IsID(parent) {
			c.parents = append(c.parents, strings.Clone(parent))
		}
	}
	branch, isCheckout := strings.CutPrefix(strings.TrimSuffix(message, "\n"), checkoutMessage)
	c.isCheckout = isCheckout
	if isCheckout && ValidRef(branch) {
		c.branch = strings.Clone(branch)
	}
	return &c
}
