package workspace

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/internal/git/gittest"
	"github.com/triplane-run/triplane/pkg/contract"
)

const secret = "reader:s3cr3t"

func TestGitWorksInTheWorkspace(t *testing.T) {
	f := setup(t)
	content := files{"a": "1\r\n", "bin/run": exe + "2", "link": link + "a", "large": strings.Repeat(prose, 9)}
	repo := gittest.Repo(t, content)
	head := sh(t, repo, "git commit -q --allow-empty -m second; git rev-parse HEAD")
	for name, c := range map[string]struct {
		src             contract.Source
		commit, commits string
	}{
		"git":         {contract.Source{Git: repo}, head, "1"},
		"history":     {contract.Source{Git: repo, Depth: new(0)}, head, "2"},
		"checkout":    {contract.Source{Dir: repo}, head, "1"},
		"no checkout": {contract.Source{Dir: gittest.Folder(t, content)}, "", "1"},
	} {
		b := f.base(f.origin(c.src))
		workspace := unpack(t, b.Layer)
		assert.Equal(t, content, gittest.Read(t, workspace), name)
		assert.Equal(t, c.commit, b.Commit, name)
		assert.Equal(t, sh(t, repo, "git rev-parse HEAD^{tree}"), b.Tree, name)
		assert.Equal(t, c.commits, sh(t, workspace, "git fsck 2>/dev/null; git status --porcelain; git remote; git rev-list --count HEAD"), name)
		assert.Equal(t, "Triplane job", sh(t, workspace, "unset GIT_AUTHOR_NAME; git mv bin sbin; git commit -qm move; git log -1 --format=%an"), name)
	}
}

func TestACheckoutLooksAsItDoesAtHome(t *testing.T) {
	f := setup(t)
	repo := gittest.Repo(t, files{"staged": "1\n", "both": "1\n", "edited": "1\n", "deleted": "1\n", "old": prose})
	sh(t, repo, "git switch -qc feature/x; echo 2 | tee staged both added; git add .; git mv old new; echo 3 | tee both edited untracked; rm deleted; "+
		"mkdir .git/info empty; echo mine >.git/info/exclude")
	b := f.base(f.origin(contract.Source{Dir: repo}))

	const look = "touch mine; git status; git diff; git diff --cached; git log -1; ls"
	assert.Equal(t, sh(t, repo, look), sh(t, unpack(t, b.Layer), look))
	assert.Equal(t, sh(t, repo, "git add -A; git write-tree"), b.Tree)
	assert.Contains(t, diffOf(t, b, nil, layers(t, files{"edited": "4\n"})).patch, "-3\n+4\n")
}

func TestAPrivateRemote(t *testing.T) {
	f := setup(t)
	repo := gittest.Repo(t, files{"a": "1"})
	first := sh(t, repo, "git tag -am tag v1; git rev-parse HEAD")
	second := sh(t, repo, "git commit -q --allow-empty -m second; git rev-parse HEAD")
	server := httptest.NewServer(gittest.Handler(t, repo, secret))
	defer server.Close()
	at := func(commit, secret string) Origin {
		return Origin{Source: contract.Source{Git: server.URL + "/.git", Commit: commit}, Secret: secret, MaxSize: ample}
	}

	for revision, want := range map[string]string{"": second, "main": second, "v1": first, first: first, second[:7]: second} {
		b := f.base(at(revision, secret))
		assert.Equal(t, want, b.Commit, revision)
		workspace := unpack(t, b.Layer)
		assert.Equal(t, want, sh(t, workspace, "git rev-list HEAD"), revision)
		assert.NotContains(t, gittest.Read(t, workspace+"/.git")["config"], server.URL)
	}
	third := sh(t, repo, "git commit -q --allow-empty -m third; git rev-parse HEAD")
	assert.Equal(t, third, f.base(at("main", secret)).Commit)
	full := at("main", secret)
	full.Source.Depth = new(0)
	assert.Equal(t, "3", sh(t, unpack(t, f.base(full).Layer), "git rev-list --count HEAD"))

	elsewhere := at("", secret)
	elsewhere.Source.Git = server.URL + "/missing.git"
	for _, o := range []Origin{
		at(first, ""), at(first, "reader:wrong"), at("nope", secret), at("abcdef12", secret), at(strings.Repeat("1", 40), secret),
		at("--upload-pack=true", secret), elsewhere,
	} {
		f.refused(o, SourceUnavailable)
	}

	server.Close()
	assert.Equal(t, first, f.base(at(first, secret)).Commit)
}

func TestAServerInTroubleIsNotTheJobsFault(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer server.Close()
	_, err := setup(t).cache.Base(t.Context(), "tenant", Origin{Source: contract.Source{Git: server.URL}, MaxSize: ample})
	require.ErrorContains(t, err, "503")
	assert.NotErrorAs(t, err, new(*Failure))
}

func TestOnlyTheOperatorMayNameAPath(t *testing.T) {
	f, repo := setup(t), gittest.Repo(t, files{"a": "1"})
	f.refused(Origin{Source: contract.Source{Dir: repo}, MaxSize: ample}, SourceUnsupported)
	for _, url := range []string{repo, "file://" + repo} {
		o := Origin{Source: contract.Source{Git: url, Commit: sh(t, repo, "git rev-parse HEAD")}, Trusted: true, MaxSize: ample}
		assert.Equal(t, files{"a": "1"}, gittest.Read(t, unpack(t, f.base(o).Layer)))
		o.Trusted = false
		f.refused(o, SourceUnsupported)
	}
}

func TestWhatAGitSourceCannotBringIsRefused(t *testing.T) {
	f := setup(t)
	lfs := gittest.Repo(t, files{"media/film": "version https://git-lfs.github.com/spec/v1\noid sha256:" + strings.Repeat("a", 64) + "\nsize 9\n"})
	super, long := gittest.Repo(t, nil), t.TempDir()
	sh(t, super, "git submodule -q add "+gittest.Repo(t, files{"a": "1"})+" vendor/lib; git commit -qm add")
	sh(t, long, "git init -q --object-format=sha256; git commit -q --allow-empty -m first")

	assert.Regexp(t, "media/film.*dir source", f.refused(Origin{Source: contract.Source{Git: lfs}, Trusted: true}, SourceUnsupported))
	assert.Regexp(t, "vendor/lib.*dir source", f.refused(Origin{Source: contract.Source{Git: super}, Trusted: true}, SourceUnsupported))
	assert.Regexp(t, "SHA-256.*dir source", f.refused(Origin{Source: contract.Source{Git: long}, Trusted: true}, SourceUnsupported))

	b := f.base(f.origin(contract.Source{Dir: super}))
	assert.Equal(t, "1", sh(t, unpack(t, b.Layer), "git status --porcelain; cat vendor/lib/a"))
	assert.Equal(t, []string{"vendor/lib/a"}, diffOf(t, b, nil, layers(t, files{"vendor/lib/a": "2"})).paths())
}

// archive uploads the headers. Only the last may have a size, and its content is missing.
func (f *fixture) archive(headers ...tar.Header) Origin {
	var data bytes.Buffer
	out := tar.NewWriter(&data)
	for _, header := range headers {
		require.NoError(f, out.WriteHeader(&header))
	}
	return f.origin(contract.Source{Archive: f.store(data.Bytes())})
}

func TestHostileArchivesAreRefused(t *testing.T) {
	f, outside := setup(t), t.TempDir()
	toOutside := tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: outside}
	for _, headers := range [][]tar.Header{
		{{Name: "../a"}}, {{Name: outside + "/a"}}, {{Name: "a/../../.gitignore"}}, {{Name: ".GIT/config"}}, {{Name: "a"}, {Name: "a"}},
		{toOutside, {Name: "link/.gitignore"}}, {toOutside, {Name: "link/deep/a"}}, {{Name: "a"}, {Name: "a/b"}},
		{{Name: "a", Typeflag: tar.TypeLink, Linkname: "b"}}, {{Name: "a", Typeflag: tar.TypeChar}}, {{Name: "cut short", Size: 9}},
	} {
		f.refused(f.archive(headers...), SourceUnsupported)
	}
	assert.Empty(t, gittest.Read(t, outside))
	assert.Contains(t, f.refused(f.archive(tar.Header{Name: "a", Size: 1<<63 - 1}), SourceTooLarge), "64MiB")
	f.refused(f.origin(contract.Source{Archive: f.store([]byte(prose))}), SourceUnsupported)
	f.refused(f.origin(contract.Source{Archive: "../../etc/passwd"}), SourceUnsupported)
	f.refused(f.origin(contract.Source{Archive: "sha256:" + strings.Repeat("0", 64)}), SourceUnavailable)

	b := f.base(f.archive(tar.Header{Name: "./", Typeflag: tar.TypeDir}, tar.Header{Name: "./sub/a", Mode: 0o644},
		tar.Header{Name: ".git/hooks/pre-commit"}, tar.Header{Name: "sub/.git"}))
	assert.Equal(t, files{"sub/a": ""}, gittest.Read(t, unpack(t, b.Layer)))
	assert.NoDirExists(t, unpack(t, b.Layer)+"/.git/hooks")
}

// forged uploads a pack of a commit whose tree a script leaves in $tree, with only the objects that
// pass a filter.
func (f *fixture) forged(script, filter string) Origin {
	repo := gittest.Repo(f, nil)
	commit := sh(f, repo, "blob=$(echo x | git hash-object -w --stdin); "+script+"; git commit-tree -m forged $tree")
	objects := sh(f, repo, "git rev-list --objects "+commit+" | "+filter+" | git pack-objects -q --stdout; echo")
	return f.origin(contract.Source{Pack: f.store([]byte(objects)), Commit: commit})
}

func TestHostilePacksAreRefused(t *testing.T) {
	f := setup(t)
	const plain = `tree=$(printf "100644 blob $blob\ta\n" | git mktree)`
	for _, name := range []string{".git", "..", "GIT~1"} {
		f.refused(f.forged(plain+`; tree=$(printf "040000 tree $tree\t`+name+`\n" | git mktree)`, "cat"), SourceUnsupported)
	}
	f.refused(f.forged(plain+`; tree=$(printf "120000 blob $blob\ta\n040000 tree $tree\ta\n" | git mktree)`, "cat"), SourceUnsupported)
	f.refused(f.forged(plain, "head -n 2"), SourceUnsupported)
	f.refused(f.forged(plain, "tail -n 2"), SourceUnavailable)
	f.refused(f.origin(contract.Source{Pack: f.store([]byte(prose)), Commit: strings.Repeat("1", 40)}), SourceUnsupported)
	f.refused(f.origin(contract.Source{Pack: f.store([]byte(prose)), Commit: "HEAD"}), SourceUnsupported)

	manyFiles := f.forged(plain+`; for n in $(seq 16); do tree=$(printf "040000 tree $tree\t%s\n" a b | git mktree); done`, "cat")
	manyFiles.MaxSize = 1 << 20
	f.refused(manyFiles, SourceTooLarge)
	manyFiles.Source.Archive = f.store(nil)
	f.refused(manyFiles, SourceTooLarge)
	manyBytes := f.forged("blob=$(head -c 70000000 /dev/zero | git hash-object -w --stdin); "+plain, "cat")
	f.refused(manyBytes, SourceTooLarge)
}

func TestTheSizeLimitIsEachJobsOwn(t *testing.T) {
	f := setup(t)
	noise := make([]byte, 1<<18)
	_, _ = rand.Read(noise)
	repo := gittest.Repo(t, files{"a": string(noise)})
	remote := Origin{Source: contract.Source{Git: repo}, Trusted: true, MaxSize: ample}
	for _, roomy := range []Origin{f.origin(contract.Source{Git: repo}), f.origin(contract.Source{Dir: repo}), remote} {
		tight := roomy
		tight.MaxSize = 1 << 17
		f.refused(tight, SourceTooLarge)
		roomy.MaxSize = 0
		f.base(roomy)
		assert.Contains(t, f.refused(tight, SourceTooLarge), "128KiB")
	}
}

func TestAStoreInTroubleIsNotTheJobsFault(t *testing.T) {
	f, broken := setup(t), errors.New("the digest does not match")
	for _, src := range []contract.Source{{Git: gittest.Repo(t, files{"a": "1"})}, {Dir: gittest.Folder(t, files{"a": "1"})}} {
		for _, readable := range []int{20, ample} {
			o := f.origin(src)
			o.Open = func(digest string) (io.ReadCloser, error) {
				data := f.blobs[digest]
				return io.NopCloser(io.MultiReader(bytes.NewReader(data[:min(readable, len(data))]), iotest.ErrReader(broken))), nil
			}
			_, err := f.cache.Base(t.Context(), "tenant", o)
			require.ErrorIs(t, err, broken)
		}
	}
}
