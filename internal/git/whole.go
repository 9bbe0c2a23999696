package git

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// What a commit can name without holding it, as formats for the path.
const (
	SubmoduleRefusal = "%q is a submodule, which a git source cannot bring; check it out and use a dir source"
	LFSRefusal       = "%q is kept in Git LFS, which a git source cannot bring; run `git lfs pull` and use a dir source"
)

// CheckWhole refuses a commit of the user's own that has a submodule or a Git LFS pointer.
func (r Repo) CheckWhole(ctx context.Context, commit string) error {
	listing, err := r.Output(ctx, "ls-tree", "-r", "--long", "-z", commit)
	if err != nil {
		return err
	}
	var ids, paths []string
	for _, record := range Records(listing) {
		about, path, _ := strings.Cut(record, "\t")
		fields := strings.Fields(about) // mode, type, id, size
		if Mode(fields[0]) == Submodule {
			return fmt.Errorf(SubmoduleRefusal, path)
		}
		if size, err := strconv.Atoi(fields[3]); err == nil && size <= MaxLFSPointer && Mode(fields[0]) != Symlink {
			ids, paths = append(ids, fields[2]), append(paths, path)
		}
	}
	return r.ReadObjects(ctx, "blob", ids, func(i int, _ int64, content io.Reader) error {
		small, err := io.ReadAll(content)
		if IsLFSPointer(small) {
			return fmt.Errorf(LFSRefusal, paths[i])
		}
		return err
	})
}
