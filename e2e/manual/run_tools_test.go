//go:build tools

package manual

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/git/gittest"
)

func TestToolEachPageRuns(t *testing.T) {
	t.Parallel()
	for _, p := range pages(t) {
		if !slices.ContainsFunc(p.blocks, func(b block) bool { return b.runs() || b.file() != "" }) {
			continue
		}
		t.Run(strings.ReplaceAll(strings.TrimPrefix(p.path, "docs/"), "/", "-"), func(t *testing.T) {
			test := func() {
				if fault := follow(t, p); fault != "" {
					t.Error(fault)
				}
			}
			if !slices.ContainsFunc(p.blocks, block.runs) {
				t.Parallel()
				test() // loading a file opens no port, and reaches nothing
				return
			}
			harness.Isolate(t, func() {
				serveUpstream(t)
				test()
			})
		})
	}
}

func TestToolAWrongPageFails(t *testing.T) {
	harness.Isolate(t, func() {
		for text, fault := range map[string]string{
			"```sh\ntriplane version\ntriplane verify nowhere\n```":    "wrong.md:1: triplane verify nowhere",
			"```sh\nfalse && true\n```":                                "exited with 1, not 0",
			"```sh\nfalse | true\n```":                                 "exited with 1, not 0",
			"```sh\nfor i in 1 2; do test $i = 2; done\n```":           "exited with 1, not 0",
			"```sh\ntriplane version # exits with 3\n```":              "exited with 0, not 3",
			"```sh\ntriplane up --listen nowhere &\n```":               "exited with 1, not 0",
			"```sh\necho $unset\n```":                                  "unbound variable",
			"<!-- test:\ntest -e nowhere\n-->":                         "wrong.md:1: test -e nowhere",
			"```console\n$ echo a b\nb…a\n```":                         "the output is not what the page shows",
			"```yaml job\nsteps: [{run: exit 7}]\n```":                 "exited with 1, not 0",
			"```yaml job skip=why\nstpes: []\n```":                     "stpes",
			"```yaml contract\nagent_compute_contract: {ownr: a}\n```": "ownr",
			"```yaml config\npolicy: {edition: a}\n```":                "edition",
		} {
			assert.Contains(t, follow(t, parsePage("wrong.md", []byte(text+"\n"))), fault, text)
		}
	})
}

// serveUpstream is the shop of examples/feed-import, on a port that pages can name. A write to /lost has no known outcome.
func serveUpstream(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:8080")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	shop := http.NewServeMux()
	shop.HandleFunc("POST /imports", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"imported": 3}`) })
	shop.HandleFunc("POST /lost", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	go func() { _ = http.Serve(listener, shop) }() // it ends with the listener
}

// follow does what a page says, as its reader would, and returns the first thing that goes otherwise.
func follow(t *testing.T, p page) (fault string) {
	s, err := newScript(p)
	require.NoError(t, err)
	w := harness.New(t)
	w.Patience = 5 * time.Minute // for a whole page
	scratch := filepath.Join(w.Home, ".scratch")
	w.Setenv("scratch", scratch)
	w.Write(filepath.Join(w.Home, ".local/share/triplane"), gittest.Link+w.Data) // where pages say that it is
	w.Write(filepath.Join(scratch, "probe.yaml"), "steps: [{sleep: 0s}]")
	for name, content := range s.files {
		w.Write(filepath.Join(scratch, name), content)
	}
	reader, err := os.ReadFile("testdata/reader.sh")
	require.NoError(t, err)
	shell := w.Program("bash", w.Write(filepath.Join(scratch, "page.sh"), string(reader)+s.String()))
	if strings.HasPrefix(p.path, "examples/") {
		copyExamples(t, w, "fix-test", path.Base(path.Dir(p.path)))
	} else if slices.ContainsFunc(p.blocks, block.runs) {
		w.Repo("shop", gittest.Read(t, "testdata/shop"))
		shell.Dir = w.Path("shop")
	}

	if result := w.Launch(shell).Wait(); result.Code != 0 {
		return result.String()
	}
	for name, sample := range s.outputs {
		if output := w.Read(filepath.Join(scratch, name)); !shows(output, sample.text) {
			return sample.fault("the output is not what the page shows:\n%s", output)
		}
	}
	return ""
}

// copyExamples leaves out what running them leaves behind.
func copyExamples(t *testing.T, w *harness.World, names ...string) {
	for _, name := range names {
		for file, content := range gittest.Read(t, filepath.Join(top, "examples", name)) {
			if !strings.Contains(file, ".git/") && !strings.HasPrefix(file, "node_modules/") {
				w.Write(filepath.Join("examples", name, file), content)
			}
		}
	}
}
