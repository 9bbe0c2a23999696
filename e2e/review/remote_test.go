package review

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/triplane-run/triplane/e2e/harness"
	"github.com/triplane-run/triplane/internal/git/gittest"
)

// shop is a repository whose test fails until fix has run.
var shop = harness.Files{"price.sh": "echo 41\n", "test.sh": "test \"$(sh price.sh)\" = 42\n"}

const fix = `
source: {git: ./shop}
steps:
  - {name: fix, run: echo 'echo 42' >price.sh}
`

// newShop makes the checkout shop and the bare origin/.git, and returns their one commit.
func newShop(w *harness.World, files harness.Files) string {
	base := w.Repo("shop", files)
	w.Sh(".", "git clone -q --bare shop origin/.git")
	return base
}

func branches(w *harness.World) []string {
	return strings.Fields(w.Sh("origin", "git for-each-ref --format='%(refname:short)' refs/heads"))
}

// remote serves a world's origin over HTTP, and can go wrong on cue.
type remote struct {
	url, port string
	git       http.Handler

	mu sync.Mutex
	// scripts has the replies for the next fetches and pushes, and seen counts those.
	scripts map[string][]reply
	seen    map[string]int
}

const (
	fetches = "/.git/git-upload-pack"
	pushes  = "/.git/git-receive-pack"
)

// newRemote wants "user:password", or nothing if that is empty.
func newRemote(t *testing.T, w *harness.World, login string) *remote {
	r := &remote{git: gittest.Handler(t, w.Path("origin"), login), scripts: map[string][]reply{}, seen: map[string]int{}}
	server := serve(t, r)
	server.Config.SetKeepAlivesEnabled(false) // on a connection that it has used before, git repeats a lost request itself
	r.url, r.port = server.URL+"/.git", server.URL[strings.LastIndex(server.URL, ":")+1:]
	return r
}

// on scripts the next requests of a kind. Keep hands one to git, and the status 200 stands for what git answers.
func (r *remote) on(kind string, script ...reply) *remote {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.scripts[kind] = script
	return r
}

func (r *remote) count(kind string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.seen[kind]
}

func (r *remote) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	kind := request.URL.Path
	r.mu.Lock()
	script := r.scripts[kind]
	answer, scripted := next(&script)
	r.scripts[kind] = script
	r.mu.Unlock()

	said := httptest.NewRecorder()
	if !scripted || answer.keep {
		r.git.ServeHTTP(said, request)
	}
	r.mu.Lock()
	r.seen[kind]++
	r.mu.Unlock()
	answer.or(said, scripted).send(w, request)
}

// or fills in what the server would say by itself, unless the script has something else in mind.
func (r reply) or(said *httptest.ResponseRecorder, scripted bool) reply {
	if !scripted || r.status == http.StatusOK {
		r.status, r.header, r.body = said.Code, said.Header(), said.Body.String()
	}
	return r
}

// late is git's own answer, once gate is closed.
func late(gate chan struct{}) reply { return reply{keep: true, until: gate, status: http.StatusOK} }

// mirror is a host that a step can reach, if its contract allows it. Git is the client that every test machine has.
type mirror struct {
	*remote
	host string
}

func (r *remote) as(name string) mirror { return mirror{r, name + ":" + r.port} }

// visit is a command that succeeds if the mirror answers.
func (m mirror) visit() string { return fmt.Sprintf("git ls-remote http://%s/.git >/dev/null", m.host) }

// outage fails the next visit.
func (m mirror) outage() { m.on(fetches, reply{status: http.StatusServiceUnavailable}) }
