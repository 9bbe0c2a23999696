package pack

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/git"
	"github.com/triplane-run/triplane/internal/git/gittest"
	"github.com/triplane-run/triplane/pkg/contract"
	"github.com/triplane-run/triplane/pkg/events"
)

type files = gittest.Files

var sh = gittest.Sh

type result struct {
	contract.Source
	warnings string
	blobs    map[string][]byte
}

func try(t *testing.T, src contract.Source) (result, error) {
	r := result{blobs: map[string][]byte{}}
	packed, warnings, err := Source(t.Context(), src, "/", func(_ context.Context, content io.Reader) (events.Blob, error) {
		data, err := io.ReadAll(content)
		blob := events.BlobOf(data)
		r.blobs[blob.Digest] = data
		return blob, err
	})
	r.Source, r.warnings = packed, strings.Join(warnings, "\n")
	return r, err
}

func packed(t *testing.T, src contract.Source) result {
	t.Helper()
	r, err := try(t, src)
	require.NoError(t, err)
	return r
}

// headers returns the archive's entries other than folders.
func (r result) headers(t *testing.T) map[string]*tar.Header {
	headers := map[string]*tar.Header{}
	for archive := tar.NewReader(bytes.NewReader(r.blobs[r.Archive])); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return headers
		}
		require.NoError(t, err)
		if header.Typeflag == tar.TypeReg || header.Typeflag == tar.TypeSymlink {
			headers[header.Name] = header
		}
	}
}

func (r result) names(t *testing.T) []string { return slices.Sorted(maps.Keys(r.headers(t))) }

// log returns the subjects of the commits in the pack, newest first.
func (r result) log(t *testing.T) []string {
	repo, err := git.Init(t.TempDir())
	require.NoError(t, err)
	_, err = repo.Unpack(t.Context(), bytes.NewReader(r.blobs[r.Pack]), r.Commit)
	require.NoError(t, err)
	out, err := repo.Output(t.Context(), "log", "--format=%s", r.Commit)
	require.NoError(t, err)
	return strings.Fields(out)
}

func threeCommits(t *testing.T) string {
	dir := gittest.Repo(t, files{"a": "1", "sub/b": "1"})
	sh(t, dir, "echo 2 >a; git commit -qam second; git tag -am tag v2; git branch old; echo 3 >a; git commit -qam third")
	return dir
}

func TestWhatAnExecutorCanReachPassesThrough(t *testing.T) {
	for _, src := range []contract.Source{{}, {Git: "https://git.test/a.git", Commit: "v1"}, {Archive: "sha256:a", Pack: "sha256:b", Commit: "c"}} {
		r := packed(t, src)
		assert.Equal(t, src, r.Source)
		assert.Empty(t, r.blobs)
	}
}

func TestLocalRepository(t *testing.T) {
	dir, others := threeCommits(t), t.TempDir()
	sh(t, others, "git clone -q --bare "+dir+" bare; git clone -q --depth 2 file://"+dir+" shallow; git -C "+dir+" worktree add -q $PWD/linked old")
	second := sh(t, dir, "git rev-parse old")
	for name, c := range map[string]struct {
		src  contract.Source
		want string
	}{
		"default":     {contract.Source{Git: dir}, "third"},
		"relative":    {contract.Source{Git: dir[1:]}, "third"},
		"file URL":    {contract.Source{Git: "file://" + dir, Depth: new(2)}, "third second"},
		"full":        {contract.Source{Git: dir, Depth: new(0)}, "third second first"},
		"too deep":    {contract.Source{Git: dir, Depth: new(9)}, "third second first"},
		"id":          {contract.Source{Git: dir, Commit: second}, "second"},
		"abbreviated": {contract.Source{Git: dir, Commit: second[:8]}, "second"},
		"branch":      {contract.Source{Git: dir, Commit: "old"}, "second"},
		"tag":         {contract.Source{Git: dir, Commit: "v2", Depth: new(0)}, "second first"},
		"bare":        {contract.Source{Git: others + "/bare"}, "third"},
		"linked":      {contract.Source{Git: others + "/linked"}, "second"},
		"shallow":     {contract.Source{Git: others + "/shallow", Depth: new(0)}, "third second"},
	} {
		t.Run(name, func(t *testing.T) {
			r := packed(t, c.src)
			assert.Equal(t, contract.Source{Pack: r.Pack, Commit: r.Commit, Depth: c.src.Depth}, r.Source)
			assert.Equal(t, strings.Fields(c.want), r.log(t))
			assert.Empty(t, r.warnings)
		})
	}

	sh(t, dir, "echo edit >a; touch new")
	assert.Contains(t, packed(t, contract.Source{Git: dir}).warnings, "left out (a, new)")
}

func TestBadSourcesAreRefused(t *testing.T) {
	dir, long := threeCommits(t), gittest.Folder(t, files{"a": "1"})
	sh(t, long, "git init -q --object-format=sha256; git add a; git commit -qm first")
	for want, src := range map[string]contract.Source{
		"not a git repository":    {Git: t.TempDir()},
		"inside the repository":   {Git: dir + "/sub"},
		`"nope" is not available`: {Git: dir, Commit: "nope"},
		`"--all" is not`:          {Git: dir, Commit: "--all"},
		"SHA-256":                 {Git: long},
		"no such file":            {Dir: dir + "/missing"},
		"not a folder":            {Dir: dir + "/a"},
	} {
		_, err := try(t, src)
		require.ErrorContains(t, err, want)
	}

	r := packed(t, contract.Source{Dir: long})
	assert.Equal(t, []string{"a"}, r.names(t))
	assert.Contains(t, r.warnings, "SHA-256")
}

func TestAnSSHRemoteIsFetchedWithTheUsersSetUp(t *testing.T) {
	dir := threeCommits(t)
	ssh := gittest.Folder(t, files{"ssh": gittest.Exec + "#!/bin/sh\nfor last; do :; done\nunset GIT_DIR\nexec sh -c \"$last\"\n"})
	t.Setenv("GIT_SSH_COMMAND", ssh+"/ssh")
	r := packed(t, contract.Source{Git: "git@git.test:" + dir, Commit: "v2", Depth: new(2)})
	assert.Equal(t, []string{"second", "first"}, r.log(t))
	assert.Equal(t, packed(t, contract.Source{Git: dir, Commit: "v2", Depth: new(2)}).Source, r.Source)
}

func TestAFolderIsPackedAsItIsNow(t *testing.T) {
	dir := gittest.Repo(t, files{
		".gitignore": "*.log\nbuild/\n", "edited": "1", "deleted": "1", "forced.log": "1", "build/forced": "1",
		"run": gittest.Exec + "1", "link": gittest.Link + "/etc",
	})
	sh(t, dir, `echo longer >edited; rm deleted; mkdir -p new build/deep; touch new/a new/a.log ':(odd)*' build/x build/deep/y new/.git`)
	require.NoError(t, syscall.Mkfifo(dir+"/new/pipe", 0o600))
	when := time.Unix(1_700_000_000, 123_000)
	require.NoError(t, os.Chtimes(dir+"/edited", when, when))

	r := packed(t, contract.Source{Dir: dir, Include: []string{"build/deep/y", "missing/**"}})

	assert.Equal(t, []string{".gitignore", ":(odd)*", "build/deep/y", "build/forced", "edited", "forced.log", "link", "new/a", "run"}, r.names(t))
	headers := r.headers(t)
	assert.EqualValues(t, len("longer\n"), headers["edited"].Size)
	assert.True(t, when.Equal(headers["edited"].ModTime))
	assert.Equal(t, "/etc", headers["link"].Linkname)
	assert.NotZero(t, headers["run"].Mode&0o100)
	assert.Contains(t, r.warnings, "new/pipe")
	assert.Contains(t, r.warnings, `"missing/**" matches nothing`)
	assert.NotContains(t, r.warnings, "deep")
	assert.Equal(t, contract.Source{Archive: r.Archive, Pack: r.Pack, Commit: sh(t, dir, "git rev-parse HEAD")}, r.Source)
}

func TestFoldersThatAreNotTheTopOfACheckout(t *testing.T) {
	content := files{".gitignore": "*.log\n/out\n", "sub/a": "", "sub/b.log": "", "out/c": "", "out/d.log": ""}
	plain, checkout, unborn := gittest.Folder(t, content), gittest.Folder(t, content), gittest.Folder(t, content)
	sh(t, checkout, "git init -q; git add -A; git commit -qm first")
	sh(t, unborn, "git init -q")
	for dir, want := range map[string][]string{
		plain: {".gitignore", "sub/a"}, unborn: {".gitignore", "sub/a"},
		checkout + "/sub": {"a"}, checkout + "/out": {"c", "d.log"},
	} {
		r := packed(t, contract.Source{Dir: dir})
		assert.Equal(t, want, r.names(t), dir)
		assert.Equal(t, contract.Source{Archive: r.Archive}, r.Source, dir)
	}
}

func TestNestedRepositoriesArePackedAsFiles(t *testing.T) {
	library := gittest.Repo(t, files{".gitignore": "*.o\n", "kept.o": "", "lib.c": ""})
	pointer := "version https://git-lfs.github.com/spec/v1\noid sha256:" + strings.Repeat("a", 64) + "\nsize 9\n"
	dir := gittest.Repo(t, files{"video": pointer})
	sh(t, dir, "for name in present absent; do git submodule -q add "+library+" $name; done; git commit -qm add; git submodule -q deinit absent; "+
		"git clone -q "+library+" nested; touch present/junk.o nested/junk.o")

	r := packed(t, contract.Source{Dir: dir})

	assert.Equal(t, []string{
		".gitmodules", "nested/.gitignore", "nested/kept.o", "nested/lib.c", "present/.gitignore", "present/kept.o", "present/lib.c", "video",
	}, r.names(t))
	assert.Contains(t, r.warnings, "submodule absent is not checked out")
	assert.NotContains(t, r.warnings, "present")
	assert.Contains(t, r.warnings, "LFS pointers are packed in place of their content (video)")
}

func TestPackingChangesNothingAndRepeatsExactly(t *testing.T) {
	dir := threeCommits(t)
	sh(t, dir, "for n in 1 2 3; do seq $n 999 >long; git add long; git commit -qm more; done; echo staged >a; git add a; touch sub/b")
	t.Setenv("GIT_INDEX_FILE", filepath.Join(dir, ".git", "from-a-hook"))
	for _, src := range []contract.Source{{Dir: dir}, {Git: dir}, {Git: dir, Depth: new(0)}} {
		before := gittest.Read(t, dir+"/.git")
		first := packed(t, src)
		assert.Equal(t, before, gittest.Read(t, dir+"/.git"))

		sh(t, dir, "git -c pack.compression=9 repack -adfq; touch sub/gone; rm sub/gone")
		assert.Equal(t, first.Source, packed(t, src).Source)
	}
}

func TestAFailedUploadIsReported(t *testing.T) {
	refused, dir := errors.New("refused"), threeCommits(t)
	for _, src := range []contract.Source{{Git: dir}, {Dir: dir}, {Dir: dir + "/sub"}} {
		_, _, err := Source(t.Context(), src, "", func(context.Context, io.Reader) (events.Blob, error) { return events.Blob{}, refused })
		require.ErrorIs(t, err, refused)
	}
}

func TestRebasedRulesIgnoreWhatTheOriginalsDo(t *testing.T) {
	paths := []string{"x", "x/y", "c/x", "c/d/x", "b/x", "n.log", "c/n.log", "keep.log"}
	for _, rule := range []string{
		"x", "x/", "/x", "a/b/x", "/a/*/c", "z/b/x", "**/x", "**/b/x", "a/**/x", "a/b/**", "**/c/*.log", "[!z]/b/x", "*.log\n!a/b/keep.log", "# x", "\ufeffa/b/x",
	} {
		whole := gittest.Folder(t, files{".gitignore": rule, "a/b/file": ""})
		part := gittest.Folder(t, files{".gitignore": rebaseFile(whole+"/.gitignore", []string{"a", "b"})})
		ask := "git check-ignore " + strings.Join(paths, " ") + " || true"
		assert.Equal(t, sh(t, whole, "git init -q --template=; cd a/b; "+ask), sh(t, part, "git init -q --template=; "+ask), rule)
	}
}
