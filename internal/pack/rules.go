package pack

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/triplane-run/triplane/internal/git"
)

// rules say which files under one folder git ignores. Their paths are relative to that folder.
type rules struct {
	repo git.Repo
	// top is set if the folder is the top of a checkout.
	top bool
	// tracked holds each path in the index, and the folders above it.
	tracked    map[string]bool
	submodules []string
	// outer is what the repository ignores here by rules that are in no file under the folder.
	outer string
}

// rulesFor returns rules that must be closed.
func rulesFor(ctx context.Context, dir string) (*rules, error) {
	home := git.User(dir)
	where, err := home.Output(ctx, "rev-parse", "--is-inside-work-tree", "--show-prefix")
	if err != nil && !errors.Is(err, git.ErrNoRepository) {
		return nil, err
	}
	prefix, inside := strings.CutPrefix(where, "true\n")
	if !inside {
		return plainRules(dir)
	}
	r := &rules{repo: home, top: prefix == "", tracked: map[string]bool{}}
	if err := r.readIndex(ctx); err != nil {
		return nil, err
	}
	// A folder that its checkout ignores whole is a project of its own: nobody means to send nothing.
	if !r.top && len(r.tracked) == 0 {
		self := path.Join("..", filepath.Base(dir))
		ignored, err := home.Ignored(ctx, []string{self})
		if err != nil {
			return nil, err
		}
		if ignored[self] {
			return plainRules(dir)
		}
	}
	return r, r.readOuter(ctx, prefix)
}

// plainRules honours the .gitignore files of a folder that is no checkout.
func plainRules(dir string) (*rules, error) {
	repo, err := scratch()
	repo.WorkTree = dir
	return &rules{repo: repo}, err
}

func (r *rules) close() {
	if r.repo.WorkTree != "" {
		_ = os.RemoveAll(r.repo.Dir)
	}
}

func (r *rules) readIndex(ctx context.Context) error {
	index, err := r.repo.Output(ctx, "ls-files", "--stage", "-z")
	for _, record := range git.Records(index) {
		about, name, _ := strings.Cut(record, "\t")
		if strings.HasPrefix(about, string(git.Submodule)) {
			r.submodules = append(r.submodules, name)
		}
		for ; name != "." && !r.tracked[name]; name = path.Dir(name) {
			r.tracked[name] = true
		}
	}
	return err
}

// readOuter gathers info/exclude and each .gitignore above the folder, weakest first. The folder
// lies at prefix in its checkout.
func (r *rules) readOuter(ctx context.Context, prefix string) error {
	common, err := commonDir(ctx, r.repo)
	if err != nil {
		return err
	}
	down := strings.FieldsFunc(prefix, func(r rune) bool { return r == '/' })
	r.outer = rebaseFile(filepath.Join(common, "info", "exclude"), down)
	for i := range down {
		r.outer += rebaseFile(filepath.Join(r.repo.Dir, strings.Repeat("../", len(down)-i), ".gitignore"), down[i:])
	}
	return nil
}

func rebaseFile(name string, down []string) string {
	content, _ := os.ReadFile(name) // as for git, a file that cannot be read has no rules, and only UTF-8's mark is skipped
	var rebased strings.Builder
	for line := range strings.Lines(strings.TrimPrefix(string(content), "\ufeff")) {
		for _, rule := range rebase(strings.TrimRight(line, "\r\n"), down) {
			rebased.WriteString(rule + "\n")
		}
	}
	return rebased.String()
}

// rebase rewrites an ignore rule for the folder that the names in down lead to.
func rebase(rule string, down []string) []string {
	if strings.TrimSpace(rule) == "" || rule[0] == '#' {
		return nil
	}
	if anchored := strings.Contains(strings.TrimRight(rule, "/ "), "/"); !anchored || len(down) == 0 {
		return []string{rule}
	}
	sign := ""
	if rule[0] == '!' {
		sign, rule = "!", rule[1:]
	}
	first, rest, _ := strings.Cut(strings.TrimPrefix(rule, "/"), "/")
	matched, _ := path.Match(strings.ReplaceAll(first, "[!", "[^"), down[0])
	switch {
	case first == "**": // it stands for this folder and perhaps more, or for no folder
		rest = cmp.Or(rest, "*")
		return append(rebase(sign+"/**/"+rest, down[1:]), rebase(sign+"/"+rest, down)...)
	case matched && rest != "":
		return rebase(sign+"/"+rest, down[1:])
	}
	return nil
}
