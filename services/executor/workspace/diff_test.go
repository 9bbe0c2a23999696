package workspace

import (
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/internal/git/gittest"
	"github.com/triplane-run/triplane/internal/layer"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

var prose = strings.Repeat("a line that stays as it was\n", 20)

func TestThePatchOnTheBaseGivesTheSameTree(t *testing.T) {
	f := setup(t)
	repo := gittest.Repo(t, files{
		"edited": "1\n2\n", "deleted": "bye\n", "old/name": prose, "script": "run\n", "crlf": "a\r\nb\r\n", "image": "\x00old",
		"file": "was a file\n", "folder/inner": "was a folder\n", "typed": "plain\n", "touched": "same\n",
	})
	b := f.base(f.origin(contract.Source{Git: repo}))
	steps := layers(t, files{
		"edited": "1\nnot yet\n", "deleted": gone, "old": gone, "new/name": prose + "more\n", "script": exe + "run\n", "temporary": "x",
		"crlf": "a\r\nc\r\n", "image": "\x00new", "file": dir, "file/inner": "now a folder\n", "folder": "now a file\n",
	}, files{
		"edited": "1\n3\n4", "typed": link + "edited", "touched": "same\n", "temporary": gone, "empty /file": "", "odd \"\t\n\xff*": "x\n",
	})

	o := diffOf(t, b, nil, steps)

	assert.Equal(t, []events.Change{
		{Path: "crlf", Kind: "modified", Added: 1, Removed: 1},
		{Path: "deleted", Kind: "deleted", Removed: 1},
		{Path: "edited", Kind: "modified", Added: 2, Removed: 1},
		{Path: "empty /file", Kind: "added"},
		{Path: "file", Kind: "deleted", Removed: 1},
		{Path: "file/inner", Kind: "added", Added: 1},
		{Path: "folder", Kind: "added", Added: 1},
		{Path: "folder/inner", Kind: "deleted", Removed: 1},
		{Path: "image", Kind: "modified", Binary: true},
		{Path: "new/name", From: "old/name", Kind: "renamed", Added: 1},
		{Path: "odd \"\t\n\xff*", Kind: "added", Added: 1},
		{Path: "script", Kind: "modified"},
		{Path: "typed", Kind: "modified", Added: 1, Removed: 1, Symlink: true},
	}, o.changes)
	want := gittest.Read(t, unpack(t, slices.Insert(steps, 0, b.Layer)...))
	sh(t, repo, "git apply --index "+gittest.Folder(t, files{"patch": o.patch})+"/patch")
	assert.Equal(t, want, gittest.Read(t, repo))
	cleanRoom := unpack(t, b.Layer, o.applied)
	assert.Equal(t, want, gittest.Read(t, cleanRoom))
	assert.NoDirExists(t, cleanRoom+"/old")
}

func TestAFolderTakesThePlaceOfARenamedLink(t *testing.T) {
	f, repo := setup(t), gittest.Repo(t, files{"lib": link + "elsewhere"})
	want := files{"moved": link + "elsewhere", "lib/a": "1"}
	o := diffOf(t, f.base(f.origin(contract.Source{Git: repo})), nil, layers(t, files{"lib": dir}, want))
	sh(t, repo, "git apply "+gittest.Folder(t, files{"patch": o.patch})+"/patch")
	assert.Equal(t, want, gittest.Read(t, repo))
}

func TestNoSettingChangesThePatch(t *testing.T) {
	f := setup(t)
	attributes := "* -diff text eol=crlf ident filter=tool\n*.c diff=tool working-tree-encoding=UTF-16\n"
	repo := gittest.Repo(t, files{"a.c": "$Id$\n", "b": "1\n"})
	require.NoError(t, os.WriteFile(repo+"/.gitattributes", []byte(attributes), 0o644))
	sh(t, repo, "git add .gitattributes; git commit -qm attributes")
	origin := f.origin(contract.Source{Git: repo})
	steps := layers(t, files{"a.c": "$Id: x $\r\n", "b": "2\n", "sub/.gitattributes": "* binary\n", "sub/c": "3\n"})
	want := diffOf(t, f.base(origin), nil, steps)
	assert.Contains(t, want.patch, "-$Id$\n+$Id: x $\r\n")
	assert.NotContains(t, want.patch, "binary patch")

	home := gittest.Folder(t, files{"tool": exe + "#!/bin/sh\ntouch \"$0.ran\"\n", ".config/git/ignore": "*\n"})
	config := strings.ReplaceAll("[diff]\nexternal = T\nnoprefix = true\n[diff \"tool\"]\ntextconv = T\n[filter \"tool\"]\nclean = T\nsmudge = T\n", "T", home+"/tool")
	require.NoError(t, os.WriteFile(home+"/.gitconfig", []byte(config), 0o644))
	t.Setenv("HOME", home)
	t.Setenv("GIT_EXTERNAL_DIFF", home+"/tool")
	t.Setenv("GIT_DIFF_OPTS", "-u0")
	assert.Equal(t, want.patch, diffOf(t, setup(t).base(origin), nil, steps).patch)
	assert.NoFileExists(t, home+"/tool.ran")
}

func TestIgnoreRulesComeFromTheBase(t *testing.T) {
	b := setup(t).baseOf(files{".gitignore": "*.log\nnode_modules/\n", "tracked.log": "1", "sub/.gitignore": "!keep.log\n/local\n"})
	o := diffOf(t, b, nil, layers(t, files{
		".gitignore": "hidden\n", "hidden": "x", "new.log": "x", "tracked.log": "2", "node_modules/a/b": "x",
		"sub/keep.log": "x", "sub/local": "x", "local": "x", ":!x.log": "x",
	}))
	assert.Equal(t, []string{".gitignore", "hidden", "local", "sub/keep.log", "tracked.log"}, o.paths())
	assert.NoFileExists(t, unpack(t, b.Layer, o.applied)+"/new.log")
}

func TestASubfolderKeepsItsCheckoutsRulesAndIncludedFilesStayOut(t *testing.T) {
	f := setup(t)
	repo := gittest.Repo(t, files{".gitignore": "*.log\n.env\n/app/out\n", "app/tracked.log": "1"})
	sh(t, repo, "echo secret >app/.env")
	b := f.base(f.origin(contract.Source{Dir: repo + "/app", Include: []string{".env"}}))

	assert.Equal(t, files{".env": "secret\n", "tracked.log": "1"}, gittest.Read(t, unpack(t, b.Layer)))
	o := diffOf(t, b, nil, layers(t, files{".env": "other", "tracked.log": "2", "new.log": "x", "out/a": "x", "new": "x"}))
	assert.Equal(t, []string{"new", "tracked.log"}, o.paths())
}

func TestSetupIsNoPartOfTheDiff(t *testing.T) {
	b := setup(t).baseOf(files{".gitignore": "*.o\n", "lock": "1", "main": "1", "file": "1", "folder/a": "1"})
	prepare := layers(t, files{"lock": "2", "main": "1", "made": "1", "a.o": "1", "file": gone, "folder": gone})

	o := diffOf(t, b, prepare, layers(t, files{"lock": "2", "made": "1", "a.o": "2", "main": "2"}))
	assert.Equal(t, []string{"main"}, o.paths())
	assert.Equal(t, files{".gitignore": "*.o\n", "lock": "2", "main": "2", "made": "1", "a.o": "1"},
		gittest.Read(t, unpack(t, b.Layer, prepare[0], o.applied)))

	for _, c := range []struct{ path, content, named string }{
		{"lock", "3", "lock"}, {"lock", "1", "lock"}, {"lock", exe + "2", "lock"}, {"made", gone, "made"},
		{"file", "1", "file"}, {"file/beneath", "1", "file"}, {"folder", "1", "folder/a"},
	} {
		_, err := tryDiff(t, b, prepare, layers(t, files{c.path: c.content}), ample)
		assert.Contains(t, failure(t, err, SetupConflict), `"`+c.named+`"`)
	}
}

func TestAFolderReplacesAnIgnoredLinkInTheCleanRoom(t *testing.T) {
	b := setup(t).baseOf(files{".gitignore": "/lib\n!/lib/\n", "lib/.gitignore": "/x\n!/x/\n"})
	prepare := layers(t, files{"lib/x": link + ".."})
	o := diffOf(t, b, prepare, layers(t, files{"lib/x": dir, "lib/x/y/z": "1"}))
	assert.Equal(t, "1", gittest.Read(t, unpack(t, b.Layer, prepare[0], o.applied))["lib/x/y/z"])
}

func TestHostileLayersReachNothing(t *testing.T) {
	outside := gittest.Folder(t, files{"secret": "outside"})
	b := setup(t).baseOf(files{"old-link": link + outside, "file": "1"})
	o := diffOf(t, b, nil, layers(t, files{
		"/etc/passwd": "x", "/workspace2/a": "x", ".git/config": "x", "sub/.git/hooks/x": "x", ".GIT/config": "x", "git~1/config": "x",
		".git /x": "x", ".gitmodules": link + "file", "no-target": link, strings.Repeat("n", 300): "x",
		"new-link": link + outside, "new-link/secret": "x", "old-link/secret": gone, "old-link/new": "x", "file/beneath": "x",
	}))

	assert.Equal(t, []string{"new-link"}, o.paths())
	assert.Equal(t, files{"secret": "outside"}, gittest.Read(t, outside))
	var applied []string
	require.NoError(t, o.applied.Walk(func(e layer.Entry, _ io.Reader) error {
		applied = append(applied, e.Path)
		return nil
	}))
	assert.Equal(t, []string{"/workspace/new-link"}, applied)

	o = diffOf(t, b, nil, layers(t, files{"/workspace": link + outside}))
	assert.Equal(t, []string{"file", "old-link"}, o.paths())
	_, err := tryDiff(t, b, nil, layers(t, files{"../etc/x": "x"}), ample)
	assert.ErrorIs(t, err, layer.ErrMalformed)
}

func TestAPatchOverTheLimitFails(t *testing.T) {
	b := setup(t).baseOf(files{"large": strings.Repeat(prose, 100)})
	steps := layers(t, files{"large": gone, "moved": strings.Repeat(prose, 100) + "more\n"})
	size := int64(len(diffOf(t, b, nil, steps).patch))

	_, err := tryDiff(t, b, nil, steps, size)
	require.NoError(t, err)
	_, err = tryDiff(t, b, nil, steps, size-1)
	failure(t, err, DiffTooLarge)
	for _, content := range []string{gone, strings.Repeat(prose, 200)} {
		_, err = tryDiff(t, b, nil, layers(t, files{"large": content}), 2048)
		assert.Contains(t, failure(t, err, DiffTooLarge), "2KiB")
	}
}

func TestNothingCostsNoGitAndNoDisk(t *testing.T) {
	f, other := setup(t), setup(t).baseOf(files{"a": "1"})
	path := os.Getenv("PATH")
	t.Setenv("PATH", "")
	empty := f.base(Origin{})
	assert.Nil(t, empty.Layer)
	assert.Equal(t, git.EmptyTree, empty.Tree)
	for _, b := range []*Base{empty, other} {
		o := diffOf(t, b, layers(t, files{"set-up": "x"}), layers(t, files{"/tmp/x": "x", "/workspace": dir, ".git/index": "x"}, files{"folder": dir}))
		assert.Empty(t, o.changes)
		assert.Empty(t, o.patch)
	}
	assert.Empty(t, gittest.Read(t, f.dir))

	t.Setenv("PATH", path)
	assert.Equal(t, []string{"a"}, diffOf(t, empty, nil, layers(t, files{"a": "1"})).paths())
}

func TestConcurrentDiffsLeaveTheCacheAsItWas(t *testing.T) {
	f := setup(t)
	b := f.baseOf(files{".gitignore": "*.o\n", "sub/a": "1"})
	before := gittest.Read(t, f.dir)
	var jobs sync.WaitGroup
	for _, name := range []string{"sub/b", "sub/c", "sub/d", "sub/e"} {
		steps := layers(t, files{name: name, "sub/a": gone})
		jobs.Go(func() {
			if o, err := tryDiff(t, b, nil, steps, ample); assert.NoError(t, err) {
				assert.Equal(t, []string{"sub/a", name}, o.paths())
			}
		})
	}
	jobs.Wait()
	assert.Equal(t, before, gittest.Read(t, f.dir))
}

func TestAHugeFileIsRefusedUnreadUnlessItMayBeUnchanged(t *testing.T) {
	sized := func(size int64) *node { return &node{Entry: layer.Entry{Kind: layer.File, Size: size}} }
	huge := sized(maxCompared + 1)
	for name, c := range map[string]struct {
		edits []edit
		want  string
	}{
		"new":            {[]edit{{path: "a", now: sized(1)}, {path: "b", now: huge}}, "b"},
		"grown":          {[]edit{{path: "a", base: huge, was: huge, now: sized(maxCompared + 2)}}, "a"},
		"at the limit":   {[]edit{{path: "a", now: sized(maxCompared)}}, ""},
		"left, by setup": {[]edit{{path: "a", was: huge, now: sized(huge.Size)}}, ""},
		"moved":          {[]edit{{path: "a", now: sized(huge.Size)}, {path: "b", base: huge, was: huge}}, ""},
	} {
		assert.Equal(t, c.want, beyondCompare(c.edits), name)
	}
}
