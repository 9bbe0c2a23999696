//go:build tools

package bench

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/git/gittest"
	"github.com/triplane-run/triplane/pkg/contract"
)

// BenchmarkLargeSource times a job that edits one line of a git source and checks it, from its submission until its
// receipt is stored. Each size of source has an `up` of its own, which has run the job before.
func BenchmarkLargeSource(b *testing.B) {
	require.Zero(b, os.Getuid(), "the figures are for root, and for a user that root starts")
	sources := []repository{newRepository(b, 50_000 / *shrink), newRepository(b, 500)}
	for _, way := range []struct {
		name    string
		rounds  int
		source  func(repository) contract.Source
		options []harness.Option
	}{
		{"commit", 100, repository.byCommit, nil},
		{"branch", 50, repository.byBranch, nil},
		{"packed", 20, repository.byPath, nil},
		{"without-root", 5, repository.byCommit, []harness.Option{harness.Unprivileged}},
	} {
		b.Run(way.name, func(b *testing.B) {
			var sizes []contender
			for _, repo := range sources {
				w := harness.New(b, way.options...)
				w.Up()
				api, job := w.Client(), oneLineEdit(way.source(repo))
				api.CacheDir = b.TempDir() // as the commands have one
				size := contender{name: fmt.Sprint(repo.files, "-files"), run: func() {
					packed, _, err := api.Pack(b.Context(), job, w.Dir)
					require.NoError(b, err)
					status := finish(b, api, packed)
					require.Equal(b, 1, status.Diff.Added)
				}}
				b.Logf("%-12s the first job takes %.2f s", size.name, size.time().Seconds())
				sizes = append(sizes, size)
			}
			compare(b, way.rounds, sizes...)
		})
	}
}

// editedFile is as deep in the small source as in the large one.
const editedFile = "src/part1/part2/part3/part4/edited.go"

func oneLineEdit(source contract.Source) contract.Job {
	return contract.Job{
		Source: &source,
		Steps:  []contract.Step{{Name: "edit", Run: contract.Command{Shell: "sed -i s/41/42/ " + editedFile}}},
		Checks: []contract.Step{{Name: "check", Run: contract.Command{Shell: "grep -q 42 " + editedFile}}},
	}
}

// repository is a checkout, which a server on loopback also offers.
type repository struct {
	files            int
	dir, url, commit string
}

func (r repository) byCommit() contract.Source { return contract.Source{Git: r.url, Commit: r.commit} }
func (r repository) byBranch() contract.Source { return contract.Source{Git: r.url, Commit: "main"} }
func (r repository) byPath() contract.Source   { return contract.Source{Git: r.dir} }

// newRepository has files of about 2 KiB, no two alike. A folder holds 12 of them, and up to 8 other folders.
func newRepository(b *testing.B, files int) repository {
	const perFolder, fanOut = 12, 8
	dir := b.TempDir()
	stream, err := os.Create(filepath.Join(dir, "stream"))
	require.NoError(b, err)
	out := bufio.NewWriter(stream)
	add := func(name string, content []byte) {
		fmt.Fprintf(out, "M 100644 inline %s\ndata %d\n%s\n", name, len(content), content)
	}
	fmt.Fprint(out, "commit refs/heads/main\ncommitter Test <test@example.test> 1700000000 +0000\ndata 6\nfirst\n")
	add(".gitignore", []byte("*.o\n/build/\n"))
	add(editedFile, []byte("package part4\n\nconst Answer = 41\n"))
	folders, random := []string{"src"}, rand.New(rand.NewPCG(1, 2))
	for i := range files - 2 {
		if n := i / perFolder; n == len(folders) {
			folders = append(folders, fmt.Sprint(folders[(n-1)/fanOut], "/part", (n-1)%fanOut))
		}
		var content []byte
		for range 1 + random.IntN(80) {
			content = fmt.Appendf(content, "func step%d(n int) int { return n + %d }\n", random.Uint32(), random.IntN(1000))
		}
		add(fmt.Sprintf("%s/file%d.go", folders[len(folders)-1], i), content)
	}
	require.NoError(b, out.Flush())
	require.NoError(b, stream.Close())
	commit := gittest.Sh(b, dir, "git init -q --template=; git -c core.compression=1 fast-import --quiet --depth=0 <stream; rm stream; git reset -q --hard; git rev-parse HEAD")
	// Until its index is newer than its files, git reads them all at each status, as in no checkout that is in use.
	gittest.Sh(b, dir, "sleep 1; git status")
	server := httptest.NewServer(gittest.Handler(b, dir, ""))
	b.Cleanup(server.Close)
	return repository{files: files, dir: dir, url: server.URL + "/.git", commit: commit}
}
