package review

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/triplane-run/triplane/e2e/harness"
)

// reply is how a server treats one request.
type reply struct {
	// keep makes the write, whatever the answer says.
	keep bool
	// until holds the answer back until it is closed, or the client leaves.
	until chan struct{}
	// status 0 cuts the connection.
	status int
	header http.Header
	body   string
}

var (
	accept = reply{keep: true, status: http.StatusCreated, body: `{"import":7}`}
	// cutBefore and cutAfter lose the connection before or after the write is made, and the next two never answer.
	cutBefore, cutAfter   = reply{}, reply{keep: true}
	hangBefore, hangAfter = reply{until: make(chan struct{})}, reply{keep: true, until: make(chan struct{})}
)

func (r reply) send(w http.ResponseWriter, request *http.Request) {
	if r.until != nil {
		_, _ = io.Copy(io.Discard, request.Body) // only then is a client's leaving noticed
		select {
		case <-r.until:
		case <-request.Context().Done():
		}
	}
	if r.status == 0 {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), r.header)
	w.WriteHeader(r.status)
	_, _ = io.WriteString(w, r.body)
}

// next takes the first reply off a script.
func next(script *[]reply) (reply, bool) {
	if len(*script) == 0 {
		return reply{}, false
	}
	first := (*script)[0]
	*script = (*script)[1:]
	return first, true
}

func serve(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server
}

// post is a write as it arrived.
type post struct {
	at         time.Time
	path, body string
	header     http.Header
}

func (p post) key() string { return p.header.Get("Idempotency-Key") }

// receiver is a business system. It takes a POST to any path, and GET /…/KEY says whether it made that write.
type receiver struct {
	url string

	mu     sync.Mutex
	script []reply
	posts  []post
	kept   map[string]bool
}

// newReceiver gives the replies in turn, and then accepts.
func newReceiver(t *testing.T, script ...reply) *receiver {
	r := &receiver{script: script, kept: map[string]bool{}}
	r.url = serve(t, r).URL
	return r
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body) // the tests compare what did arrive
	r.decide(request, string(body)).send(w, request)
}

func (r *receiver) decide(request *http.Request, body string) reply {
	r.mu.Lock()
	defer r.mu.Unlock()
	if request.Method == http.MethodGet {
		if r.kept[path.Base(request.URL.Path)] {
			return reply{status: http.StatusOK, body: `{"found":true}`}
		}
		return reply{status: http.StatusNotFound}
	}
	p := post{at: time.Now(), path: request.RequestURI, body: body, header: request.Header}
	r.posts = append(r.posts, p)
	answer, scripted := next(&r.script)
	if !scripted {
		answer = accept
	}
	r.kept[p.key()] = r.kept[p.key()] || answer.keep
	return answer
}

func (r *receiver) received() []post {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.posts)
}

func (r *receiver) paths() []string {
	var all []string
	for _, p := range r.received() {
		all = append(all, p.path)
	}
	return all
}

// terms are what the operator says of a receiver.
type terms struct {
	reconcile, deduplicates bool
	timeout                 string
}

// Timeouts for an action that a test leaves to time out, and for one that must not.
var brief, ample = harness.Leeway.String(), "1m"

// action is a line of the config's actions.
func (r *receiver) action(name string, t terms) string {
	settings := fmt.Sprintf("url: %s/%s, deduplicates: %t", r.url, name, t.deduplicates)
	if t.reconcile {
		settings += fmt.Sprintf(`, reconcile: "%s/%s/{key}"`, r.url, name)
	}
	return fmt.Sprintf("  %s: {timeout: %s, http: {%s}}\n", name, cmp.Or(t.timeout, ample), settings)
}

// promotes is the least job that calls an action. It needs no sandbox.
func promotes(action string) string {
	return fmt.Sprintf("name: %s\nsteps: [{sleep: 0s}]\npromote: {action: %[1]s}\n", action)
}
