// Package manual holds README.md, docs/ and the examples' pages to the program: it runs the commands and files that
// they show, and checks their links and the names that they use. docs/contributing.md describes the markup.
//
// Each check takes a page and returns what is wrong with it, so that the checks are tested on wrong pages too.
package manual

import (
	"io/fs"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/triplane-run/triplane/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// top is the project's folder. All other paths are relative to it.
const top = "../.."

var project = os.DirFS(top)

func pages(t *testing.T) (all []page) {
	t.Helper()
	for _, pattern := range []string{"README.md", "docs/*.md", "examples/*/README.md"} {
		paths, err := fs.Glob(project, pattern)
		require.NoError(t, err)
		require.NotEmpty(t, paths, pattern)
		for _, path := range paths {
			p, err := readPage(path)
			require.NoError(t, err)
			all = append(all, p)
		}
	}
	return all
}

// proofreader does the checks that run nothing of a page's.
type proofreader struct {
	program *command
	source  source
	routes  routes
}

func newProofreader(t *testing.T) proofreader {
	return proofreader{program: readHelp(harness.New(t), nil), source: readSource(t), routes: readRoutes(t)}
}

func (r proofreader) check(p page) []string {
	return slices.Concat(checkBlocks(p, r.source), checkLinks(p), checkCommands(p, r.program), checkNames(p, r.source), checkRoutes(p, r.routes))
}

func TestTheManualAgreesWithTheProgram(t *testing.T) {
	r := newProofreader(t)
	all := pages(t)
	t.Run("each page", func(t *testing.T) {
		count := map[treatment]int{}
		for _, p := range all {
			for _, fault := range r.check(p) {
				t.Error(fault)
			}
			for _, b := range p.blocks {
				count[b.treatment()]++
				if reason := b.marks["skip"]; reason != "" {
					t.Logf("%s is not run: %s", b.place, reason)
				}
			}
		}
		t.Logf("blocks: %v", count)
	})
	t.Run("the README leads to every page", func(t *testing.T) { assert.Empty(t, unlisted(all[0], all)) })
	t.Run("the source names only pages that exist", func(t *testing.T) { assert.Empty(t, deadLinks(".", r.source.links)) })
	t.Run("every field of the config is described", func(t *testing.T) { assert.Empty(t, undescribedConfig(all)) })
	t.Run("every route is described", func(t *testing.T) {
		api, err := readPage("docs/api.md")
		require.NoError(t, err)
		assert.Empty(t, r.routes.undescribed(api))
	})
	t.Run("a wrong page fails", func(t *testing.T) { testWrongPages(t, r) })
}

func testWrongPages(t *testing.T, r proofreader) {
	for text, fault := range map[string]string{
		"```\nls\n```":                            "does not say what it is",
		"```yaml\nsteps: []\n```":                 "does not say what it is",
		"```sh skip\nls\n```":                     "skip needs a value",
		"```sh skp=why\nls\n```":                  `unknown mark "skp"`,
		"    ls":                                  "does not say what it is",
		"```sh\nif true\n```":                     "must be followed by",
		"```sh by=TestThatNobodyWrote\nls\n```":   "no test TestThatNobodyWrote",
		"```yaml job run=below\nsteps: []\n```":   "nothing below names job.yaml",
		"```json reply\n{\"request_id\": 1}\n```": "want string",
		"```json reply\n{\"request_id\": \"r\", \"job_id\": \"a\", \"job\": 1}\n```": `unknown field "job"`,
		"```go from=pkg/client/example_test.go\nc.Launch()\n```":                     "is not an excerpt",
		"[a](nowhere.md)":                              "nowhere.md",
		"[a](jobs.md#nowhere)":                         "has no heading #nowhere",
		"# Top\n[a](#bottom)":                          "has no heading #bottom",
		"`triplane launch`":                            `no command "launch"`,
		"| a |\n|---|\n| `sandbox ajar` |":             `no command "ajar"`,
		"`triplane --config c.yaml list --colour=red`": "no flag --colour",
		"`list [-z]`":                                  "no flag -z",
		"`--colour red`":                               "no command has the flag --colour",
		"```sh skip=why\nid=$(triplane submit --dir . job.yaml)\n```": "no flag --dir",
		"```sh skip=why\ndocker compose run cli executors --up\n```":  "no flag --up",
		"`make everything`":                 "no target everything",
		"`TRIPLANE_COLOUR`":                 "TRIPLANE_COLOUR is not in the source",
		"`out_of_luck`":                     "out_of_luck is not in the source",
		"`GET /v1/jobs/{id}/luck?all=true`": "no route GET /v1/jobs/{id}/luck",
		"`pkg/luck`":                        "pkg/luck",
	} {
		faults := r.check(parsePage("docs/wrong.md", []byte(text+"\n")))
		if assert.Len(t, faults, 1, text) {
			assert.Contains(t, faults[0], fault)
			assert.Regexp(t, `^docs/wrong.md:\d+: `, faults[0])
		}
	}
}
