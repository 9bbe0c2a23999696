package pack

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/pkg/contract"
)

// file is a file, folder or link under a dir source.
type file struct {
	path    string
	kind    fs.FileMode
	ignored bool
}

type lister struct {
	*packer
	dir     string
	include []string
	matched map[string]bool
	files   []file
	// unfit holds what a workspace has no place for.
	unfit []string
}

// list returns what to pack, each folder before what it holds.
func (p *packer) list(ctx context.Context, dir string, r *rules, include []string) ([]file, error) {
	l := lister{packer: p, dir: dir, include: include, matched: map[string]bool{}}
	if err := l.walk(ctx, "", r); err != nil {
		return nil, err
	}
	if len(l.unfit) > 0 {
		p.warn("sockets, pipes, devices and names that git refuses are left out (%s)", some(l.unfit))
	}
	for _, glob := range include {
		if !l.matched[glob] {
			p.warn("include %q matches nothing", glob)
		}
	}
	slices.SortFunc(l.files, func(a, b file) int { return strings.Compare(a.path, b.path) })
	return l.files, nil
}

// walk lists the folder top, which r governs. It goes a level at a time, so that one run of git
// judges each level, and no ignored folder is read in vain.
func (l *lister) walk(ctx context.Context, top string, r *rules) error {
	for _, name := range r.submodules {
		if entries, _ := os.ReadDir(filepath.Join(l.dir, top, name)); len(entries) == 0 {
			l.warn("the submodule %s is not checked out, so it is empty; run `git submodule update --init --recursive`", path.Join(top, name))
		}
	}
	for folders := []file{{path: top}}; len(folders) > 0; {
		level, err := l.read(folders)
		if err != nil {
			return err
		}
		if err := r.judge(ctx, top, level); err != nil {
			return err
		}
		folders = nil
		for _, f := range level {
			descend, err := l.visit(ctx, f)
			if err != nil {
				return err
			}
			if descend {
				folders = append(folders, f)
			}
		}
	}
	return nil
}

func (l *lister) read(folders []file) (level []file, err error) {
	for _, folder := range folders {
		entries, err := os.ReadDir(filepath.Join(l.dir, folder.path))
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.Name() != ".git" && (!entry.IsDir() || !private(filepath.Join(l.dir, folder.path, entry.Name()))) {
				level = append(level, file{path: path.Join(folder.path, entry.Name()), kind: entry.Type(), ignored: folder.ignored})
			}
		}
	}
	return level, nil
}

// judge marks the files that git ignores. They lie under top, the folder that r governs.
func (r *rules) judge(ctx context.Context, top string, files []file) error {
	name := func(f file) string { return strings.TrimPrefix(f.path[len(top):], "/") }
	var untracked []string
	for _, f := range files {
		if !f.ignored && !r.tracked[name(f)] {
			untracked = append(untracked, name(f))
		}
	}
	ignored, err := r.repo.Ignored(ctx, untracked)
	for i, f := range files {
		files[i].ignored = f.ignored || ignored[name(f)]
	}
	return err
}

// visit takes or leaves a file, and reports whether it is a folder that the same walk should enter.
func (l *lister) visit(ctx context.Context, f file) (descend bool, err error) {
	if included := l.included(f.path); f.ignored && !included {
		return f.kind.IsDir() && slices.ContainsFunc(l.include, func(glob string) bool { return mayReach(glob, f.path) }), nil
	}
	if f.kind&^(fs.ModeDir|fs.ModeSymlink) != 0 || !git.ValidPath(f.path, f.kind == fs.ModeSymlink) {
		l.unfit = append(l.unfit, f.path)
		return false, nil
	}
	l.files = append(l.files, f)
	dir := filepath.Join(l.dir, f.path)
	if !f.kind.IsDir() || f.ignored || !exists(filepath.Join(dir, ".git")) {
		return f.kind.IsDir(), nil
	}
	// A submodule or a nested repository has its own index and rules.
	nested, err := rulesFor(ctx, dir)
	if errors.Is(err, git.ErrRejected) { // a .git that git cannot use makes no repository
		return true, nil
	}
	if err != nil {
		return false, err
	}
	defer nested.close()
	return false, l.walk(ctx, f.path, nested)
}

func (l *lister) included(name string) (included bool) {
	for _, glob := range l.include {
		if contract.MatchGlob(glob, name) {
			l.matched[glob], included = true, true
		}
	}
	return included
}

// mayReach reports whether a glob could match anything under a folder, going by its fixed start.
func mayReach(glob, folder string) bool {
	fixed := path.Clean(glob)
	if i := strings.IndexAny(fixed, `*?[{\`); i >= 0 {
		fixed = fixed[:i]
	}
	return fixed == "." || strings.HasPrefix(fixed, folder+"/") || strings.HasPrefix(folder, fixed)
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}
