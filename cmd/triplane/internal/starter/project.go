package starter

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/triplane-run/triplane/internal/git"
)

// project is the folder that a job runs on.
type project struct {
	// root is absolute. The folder that was asked about lies at down in it, and up leads back.
	root, down, up string
	// checkout is the top of the git checkout that holds it, or else root.
	checkout string
	recipes  []recipe
	// inner lists the folders that hold a project, if root holds none.
	inner []string
}

// findProject takes the folder itself, unless that is a mere part of a project higher up in its checkout: a folder
// with no manifest, or a member of a workspace.
func findProject(dir string) (p project, err error) {
	if dir, err = filepath.Abs(dir); err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return p, err
	}
	if p.recipes, err = recipesIn(dir); err != nil {
		return p, err
	}
	p.root, p.checkout = dir, dir
	for _, above := range foldersAbove(dir) {
		p.checkout = above
		outer, _ := recipesIn(above) // a fault up there is not this folder's
		if slices.ContainsFunc(outer, func(r recipe) bool { return r.takesIn(p.recipes) }) {
			p.root, p.recipes = above, outer
		}
	}
	if len(p.recipes) == 0 {
		p.inner = projectsIn(dir)
	}
	if p.down, err = filepath.Rel(p.root, dir); err == nil {
		p.up, err = filepath.Rel(dir, p.root)
	}
	return p, err
}

// takesIn reports whether a folder below this recipe's, with those recipes, is part of it.
func (r recipe) takesIn(inner []recipe) bool {
	if len(inner) == 0 {
		return r.name != "make" // a Makefile says nothing of the folders below it
	}
	return r.workspace && slices.ContainsFunc(inner, func(member recipe) bool { return member.name == r.name && !member.alone })
}

// foldersAbove lists them up to the top of dir's checkout, nearest first. A home that is a checkout does not count,
// since a job would then be sent all of it.
func foldersAbove(dir string) (above []string) {
	for home := homeFolder(); dir != home && dir != filepath.Dir(dir); {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return above
		}
		dir = filepath.Dir(dir)
		above = append(above, dir)
	}
	return nil
}

// homeFolder returns the real path of the user's home. For a user who has none, it is no absolute path.
func homeFolder() string {
	home, _ := os.UserHomeDir()
	home, _ = filepath.EvalSymlinks(home)
	return home
}

func projectsIn(dir string) (names []string) {
	const most = 10
	entries, _ := os.ReadDir(dir) // it is only for a hint
	for _, entry := range entries {
		if !entry.IsDir() || strings.HasPrefix(entry.Name(), ".") || len(names) == most {
			continue
		}
		if recipes, _ := recipesIn(filepath.Join(dir, entry.Name())); len(recipes) > 0 {
			names = append(names, entry.Name())
		}
	}
	return names
}

func recipesIn(dir string) ([]recipe, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	recipes, err := recipesFor(tree{root.FS()})
	if err != nil {
		return nil, fmt.Errorf("in %s: %w", dir, err)
	}
	return recipes, nil
}

// warnOfLitter names what the tools write into the workspace and git does not ignore.
func (d *Draft) warnOfLitter(ctx context.Context, p project) error {
	var litter []string
	for _, r := range p.recipes {
		litter = append(litter, r.litter...)
	}
	if len(litter) == 0 {
		return nil
	}
	// A git folder of our own reads the ignore files, and none of the checkout's settings.
	scratch, err := os.MkdirTemp("", "triplane-new-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	repo, err := git.Init(scratch)
	if err != nil {
		return err
	}
	repo.WorkTree = p.checkout
	within, err := filepath.Rel(p.checkout, p.root)
	if err != nil {
		return err
	}
	for _, folder := range litter {
		inside := filepath.Join(within, folder, "file")
		// Git has no answer for a path behind a link.
		if ignored, err := repo.Ignored(ctx, []string{inside}); err == nil && !ignored[inside] {
			d.warn("add %s/ to .gitignore: until then, what a step writes there is part of its diff, or conflicts with setup", folder)
		}
	}
	return nil
}
