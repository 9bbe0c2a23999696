package pack

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/git"
)

// Apply applies a patch to the files under dir, all or nothing. The patch's paths are relative to
// dir, whether or not a checkout holds it. No index is touched and no setting of the user's counts.
func Apply(ctx context.Context, dir string, patch io.Reader) error {
	text, err := io.ReadAll(patch)
	if err != nil {
		return fmt.Errorf("read the patch: %w", err)
	}
	if len(text) == 0 {
		return nil
	}
	repo, err := scratch()
	if err != nil {
		return err
	}
	defer os.RemoveAll(repo.Dir)
	if repo.WorkTree, err = locate("", dir); err != nil {
		return err
	}
	apply := func(text []byte, flags ...string) (string, error) {
		args := append([]string{"apply", "--whitespace=nowarn"}, flags...)
		return repo.Run(ctx, git.Command{Args: args, Stdin: bytes.NewReader(text)})
	}
	refusal := func(err error) error {
		return fmt.Errorf("the patch does not apply to %s, so nothing was changed: %w", repo.WorkTree, err)
	}
	newNames, err := apply(text, "--numstat", "-z")
	if err != nil {
		return refusal(err)
	}
	oldNames, err := apply(text, "--reverse", "--numstat", "-z")
	if err != nil {
		return refusal(err)
	}
	root, err := os.OpenRoot(repo.WorkTree)
	if err != nil {
		return err
	}
	defer root.Close()
	// Git can still fail half way: at a read-only folder, or one with stray files where a file must go.
	before := snapshot{}
	for _, record := range git.Records(newNames + oldNames) {
		if err := before.save(root, strings.SplitN(record, "\t", 3)[2]); err != nil {
			return refusal(err)
		}
	}
	for _, part := range linksFirst(text) {
		if len(part) > 0 && err == nil {
			_, err = apply(part)
		}
	}
	if err == nil {
		return nil
	}
	if undoErr := before.restore(root); undoErr != nil {
		return fmt.Errorf("the patch was applied in part (%w), and that could not be undone: %w", err, undoErr)
	}
	return refusal(err)
}

// linksFirst splits a patch into its deletions of symbolic links, and the rest. Git judges a new path through
// a link that the same patch deletes, and refuses it if that leads to another link.
func linksFirst(patch []byte) (parts [2][]byte) {
	const header = "diff --git "
	for len(patch) > 0 {
		end := len(patch)
		if next := bytes.Index(patch, []byte("\n"+header)); next >= 0 {
			end = next + 1
		}
		part := 1
		if _, rest, _ := bytes.Cut(patch[:end], []byte("\n")); bytes.HasPrefix(rest, []byte("deleted file mode "+git.Symlink+"\n")) {
			part = 0
		}
		parts[part], patch = append(parts[part], patch[:end]...), patch[end:]
	}
	return parts
}

// snapshot holds what was at some paths.
type snapshot map[string]saved

type saved struct {
	// info is nil if nothing was there.
	info fs.FileInfo
	// content is a file's bytes or a link's target.
	content string
}

// save remembers a path and the folders above it.
func (s snapshot) save(root *os.Root, name string) error {
	if _, done := s[name]; done || name == "." {
		return nil
	}
	if err := s.save(root, path.Dir(name)); err != nil {
		return err
	}
	was, err := look(root, name)
	s[name] = was
	return err
}

// look reads a path without following any link on the way to it.
func look(root *os.Root, name string) (saved, error) {
	var info fs.FileInfo
	for end := range len(name) + 1 {
		if end < len(name) && name[end] != '/' {
			continue
		}
		if info != nil && !info.IsDir() {
			return saved{}, nil
		}
		var err error
		if info, err = root.Lstat(name[:end]); errors.Is(err, fs.ErrNotExist) {
			return saved{}, nil
		} else if err != nil {
			return saved{}, err
		}
	}
	switch {
	case info.Mode().Type() == fs.ModeSymlink:
		target, err := root.Readlink(name)
		return saved{info, target}, err
	case info.Mode().IsRegular():
		content, err := root.ReadFile(name)
		return saved{info, string(content)}, err
	}
	return saved{info: info}, nil
}

func (a saved) same(b saved) bool {
	if a.info == nil || b.info == nil {
		return a.info == nil && b.info == nil
	}
	return a.info.IsDir() && b.info.IsDir() || a.info.Mode() == b.info.Mode() && a.content == b.content
}

// restore removes what differs, deepest first, and then puts back what was there.
func (s snapshot) restore(root *os.Root) error {
	var changed []string
	var errs []error
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(s))) {
		now, err := look(root, name)
		if err == nil && !now.same(s[name]) {
			changed = append(changed, name)
			if now.info != nil {
				err = root.Remove(name)
			}
		}
		errs = append(errs, err)
	}
	for _, name := range slices.Backward(changed) {
		switch was := s[name]; {
		case was.info == nil:
		case was.info.IsDir():
			errs = append(errs, root.Mkdir(name, was.info.Mode().Perm()))
		case was.info.Mode().Type() == fs.ModeSymlink:
			errs = append(errs, root.Symlink(was.content, name))
		default:
			errs = append(errs, root.WriteFile(name, []byte(was.content), 0o600), root.Chmod(name, was.info.Mode().Perm()))
		}
	}
	return errors.Join(errs...)
}
